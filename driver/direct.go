package driver

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/driver/admission"
	"github.com/yurt-sandbox/yurt/driver/slot"
	"github.com/yurt-sandbox/yurt/internal/atomicfile"
	"github.com/yurt-sandbox/yurt/internal/strictjson"
)

const (
	// DirectFlag and the path of a config make the program run with no Nomad. The config is JSON,
	// with the plugin's settings and memory_limit_mb.
	DirectFlag = "--direct"
	// HealthFile is in the socket directory once such a driver serves. It has what Nomad would be told.
	HealthFile = "driver.health"
)

// serveDirect returns only if it cannot start. However it is stopped, VMs keep running.
func serveDirect(path string, log *slog.Logger) error {
	config := struct {
		pluginConfig
		LimitMB int `json:"memory_limit_mb"`
	}{pluginConfig: defaultPluginConfig()}
	if err := strictjson.ReadFile(path, &config); err != nil {
		return err
	}
	if err := config.check(); err != nil {
		return err
	}
	health := filepath.Join(config.SocketDir, HealthFile)
	if err := os.RemoveAll(health); err != nil {
		return err
	}
	manager, err := slot.Open(context.Background(), config.slotConfig(log))
	if err != nil {
		return err
	}
	// Once the config has been removed, a driver under Nomad clears away the slots that nobody claimed.
	gate := &admission.Gate{Manager: manager, LimitMB: config.LimitMB, Owner: path, Log: log}
	sockets := config.sockets()
	sockets.Route = func(mux *http.ServeMux) { hostapi.RouteAdmitter(mux, gate) }
	if err := manager.Serve(sockets); err != nil {
		return err
	}
	description := fmt.Sprintf("%s. Direct mode, with %d MiB for sandboxes", describeHypervisor(manager), config.LimitMB)
	if err := atomicfile.Write(health, []byte(description), atomicfile.Options{Mode: 0o644, NoSync: true}); err != nil {
		log.Error("cannot record the driver's health", "error", err)
	}
	doChores(manager)
	return nil
}

func doChores(manager *slot.Manager) {
	for range time.Tick(choreInterval) {
		manager.SampleCPU()
		manager.TrimCache()
		manager.DiscardOrphans()
	}
}
