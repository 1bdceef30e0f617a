package driver

import (
	"strings"
	"time"

	"google.golang.org/grpc"

	"github.com/yurt-sandbox/yurt/driver/nomadpb"
	"github.com/yurt-sandbox/yurt/driver/slot"
	"github.com/yurt-sandbox/yurt/internal/beacon"
	"github.com/yurt-sandbox/yurt/internal/version"
)

func (d *driver) Fingerprint(_ *empty, stream grpc.ServerStreamingServer[nomadpb.HostReport]) error {
	for {
		report := d.report()
		if err := stream.Send(report); err != nil {
			return err
		}
		pause := 30 * time.Second
		if report.GetHealth() != nomadpb.HostReport_HEALTH_HEALTHY {
			pause = 2 * time.Second
		}
		if !beacon.Sleep(stream.Context(), pause) {
			return nil
		}
	}
}

func (d *driver) report() *nomadpb.HostReport {
	manager, err := d.slots()
	if err != nil {
		return &nomadpb.HostReport{Health: nomadpb.HostReport_HEALTH_UNHEALTHY, Description: err.Error()}
	}
	hypervisor, _ := manager.Hypervisor()
	report := &nomadpb.HostReport{Health: nomadpb.HostReport_HEALTH_HEALTHY, Description: describeHypervisor(manager), Attributes: map[string]*nomadpb.HostReport_Value{}}
	for name, value := range map[string]string{
		"version":    version.Number,
		"hypervisor": hypervisor,
		"templates":  strings.Join(manager.Templates(), ","),
	} {
		report.Attributes["driver.yurt."+name] = &nomadpb.HostReport_Value{Kind: &nomadpb.HostReport_Value_Text{Text: value}}
	}
	return report
}

func describeHypervisor(manager *slot.Manager) string {
	if _, fallback := manager.Hypervisor(); fallback != "" {
		return "Emulating with QEMU, because " + fallback
	}
	return "Running Firecracker"
}
