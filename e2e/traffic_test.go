package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/e2e/testnet"
	"github.com/yurt-sandbox/yurt/internal/stack"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func (g *guest) awaitTraffic(t *testing.T, want string) {
	t.Helper()
	Eventually(t, func() error {
		traffic := Must(g.client.Traffic(t.Context(), g.id))(t)
		parts := []string{fmt.Sprint(traffic.SentBytes, "/", traffic.ReceivedBytes)}
		for _, to := range traffic.Items {
			parts = append(parts, fmt.Sprintf("%s %s:%d %d %d/%d", to.Protocol, to.Host, to.Port, to.Connections, to.SentBytes, to.ReceivedBytes))
		}
		if got := strings.Join(parts, ", "); got != want {
			return fmt.Errorf("the traffic is %q, want %q", got, want)
		}
		return nil
	})
}

func TestTrafficAndUsageCountWhatAGuestDid(t *testing.T) {
	t.Parallel()
	ctx, began := t.Context(), time.Now()
	tenant, sibling, stranger := newProject(t, "metered", "one"), newProject(t, "metered", "two"), newProject(t, "unmetered", "one")
	total := func(reader *api.Client, query api.UsageQuery) api.Period {
		t.Helper()
		query.Since, query.Step = began, api.UsageByHour
		period := Must(reader.UsageHistory(ctx, query))(t).Total
		period.Start = time.Time{}
		return period
	}
	g := newGuestOf(t, tenant.Client, api.CreateSandbox{Network: new(allowing("metered.test:"+testnet.BannerPort, testnet.Public+":"+testnet.UDPPort))})
	created := time.Now()
	g.awaitTraffic(t, "0/0")

	// The origin sends a banner of 13 bytes, and echoes each line.
	const exchange = `exec 3<>/dev/tcp/metered.test/22; printf '%049999d\n' 0 >&3; head -c 50013 <&3 >/dev/null`
	worker := Must(tenant.Run(ctx, g.id, api.RunCommand{Cmd: exchange + "; sleep 1000", Background: true}))(t)
	// Nothing asks for the sandbox's traffic, so this is the leader's collection, of a connection that is open.
	Eventually(t, func() error {
		if used := total(tenant.Client, api.UsageQuery{}); used.EgressSentBytes != 50000 || used.EgressReceivedBytes != 50013 {
			return fmt.Errorf("the usage is %+v", used)
		}
		return nil
	})
	Check(t, tenant.Signal(ctx, g.id, worker.ID, "KILL"))
	g.try(t, "echo refused >/dev/tcp/metered.test/"+testnet.EchoPort+"; exec 3<>/dev/udp/"+testnet.Public+"/"+testnet.UDPPort+"; echo 123456 >&3; head -c 7 <&3")
	least := time.Since(created).Seconds()
	running := total(tenant.Client, api.UsageQuery{})
	if most := time.Since(began).Seconds(); running.SandboxSeconds < least || running.SandboxSeconds > most {
		t.Errorf("a sandbox that has run for %v to %v s counts for %v", least, most, running.SandboxSeconds)
	}

	size := Must(tenant.SuspendSandbox(ctx, g.id, api.Suspend{}))(t).Resources
	asleep := total(tenant.Client, api.UsageQuery{})
	g.awaitTraffic(t, "50007/50020, udp 203.0.113.10:5000 1 7/7, tcp metered.test:22 1 50000/50013")
	later := total(tenant.Client, api.UsageQuery{})
	Equal(t, "whether a suspended sandbox's time and storage count", [2]bool{later.SandboxSeconds != asleep.SandboxSeconds, later.StoredByteSeconds > asleep.StoredByteSeconds}, [2]bool{false, true})
	Equal(t, "the size that it counted for", fmt.Sprintf("%.3f %.3f", later.VCPUSeconds/later.SandboxSeconds, later.MemoryMBSeconds/later.SandboxSeconds), fmt.Sprintf("%d.000 %d.000", size.VCPUs, size.MemoryMB))
	g.try(t, exchange)
	Check(t, tenant.DeleteSandbox(ctx, g.id))
	g.awaitTraffic(t, "100007/100033, tcp metered.test:22 2 100000/100026, udp 203.0.113.10:5000 1 7/7")

	for who, used := range map[string]api.Period{
		"its project":            total(tenant.Client, api.UsageQuery{}),
		"its organisation":       total(sibling.Client, api.UsageQuery{Scope: api.ScopeOrg}),
		"an admin that names it": total(sibling.Client, api.UsageQuery{Project: "one"}),
		"an operator":            total(client, api.UsageQuery{Organisation: "metered", Scope: api.ScopeOrg}),
	} {
		Equal(t, "the bytes and whether there is time, for "+who, fmt.Sprint(used.EgressSentBytes, used.EgressReceivedBytes, used.SandboxSeconds > later.SandboxSeconds), "100007 100033 true")
	}
	Equal(t, "another project's usage", total(sibling.Client, api.UsageQuery{}), api.Period{})
	Equal(t, "another organisation's usage", total(stranger.Client, api.UsageQuery{Scope: api.ScopeOrg}), api.Period{})
	_, err := stranger.UsageHistory(ctx, api.UsageQuery{Organisation: "metered", Scope: api.ScopeOrg})
	wantProblem(t, err, api.CodeOrganisationNotFound, "metered")
	viewer := Must(sibling.CreateKey(ctx, api.CreateKey{Name: "viewer", Role: api.RoleViewer}))(t)
	_, err = holding(viewer.ID, viewer.Secret).UsageHistory(ctx, api.UsageQuery{Project: "one"})
	wantProblem(t, err, api.CodeProjectNotFound, "one")
	_, err = sibling.Traffic(ctx, g.id)
	wantProblem(t, err, api.CodeSandboxNotFound, g.id)
	for cause, query := range map[string]api.UsageQuery{
		"scope=org for all": {Organisation: "metered"}, "leave out": {Scope: api.ScopeOrg, Project: "one"}, "step": {Step: "week"}, "before until": {Since: created, Until: began},
	} {
		_, err = tenant.UsageHistory(ctx, query)
		wantProblem(t, err, api.CodeInvalidRequest, cause)
	}
}

func TestTrafficOutlastsAnOutageAndTheGatewaysDeath(t *testing.T) {
	down := make(chan struct{})
	world.Serve("outlasting.test", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { <-down; _, _ = w.Write(make([]byte, 1000)) }))
	g := newGuest(t, allowing("outlasting.test"))
	background(t, g.id, api.RunCommand{Cmd: `exec 3<>/dev/tcp/outlasting.test/80; printf 'GET / HTTP/1.0\r\nHost: outlasting.test\r\n\r\n' >&3; wc -c <&3 >/received`})
	g.awaitTraffic(t, "41/0, http outlasting.test:80 1 41/0")

	release := hold(t, stack.Control)
	close(down)
	Eventually(t, func() error {
		for _, path := range Must(filepath.Glob(filepath.Join(local.Root, "data", stack.Gateway, "audit", "traffic", "*.json")))(t) {
			if saved, _ := os.ReadFile(path); strings.Contains(string(saved), `"outlasting.test","port":80,"protocol":"http","connections":0`) {
				return nil
			}
		}
		return os.ErrNotExist
	})
	kill(t, pidOf(t, stack.Gateway))
	release()
	awaitHealthy(t)
	g.awaitTraffic(t, fmt.Sprintf("41/%[1]s, http outlasting.test:80 1 41/%[1]s", g.try(t, "cat /received")))
}
