package scale_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/fleet/fleettest"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/internal/testserver"
)

// deployment is a control plane over a fleet of one size.
type deployment struct {
	*testing.B
	*fleettest.Cluster
	postgres, consul, control testserver.Server
	db                        *pgx.Conn
	client                    *api.Client
	project                   store.ProjectID
	// running has the ids of each host's sandboxes, oldest first.
	running [][]string
}

func deploy(b *testing.B, hosts int) *deployment {
	d := &deployment{B: b, postgres: testserver.Postgres(b)}
	server, registry := testserver.Consul(b)
	d.consul, d.Cluster = server, fleettest.Start(b, registry, hosts, warmEach)

	records := Must(store.Open(b.Context(), d.postgres.URL))(b)
	defer records.Close()
	_, key, err := records.CreateKey(b.Context(), store.NewKey{Organisation: "org", Project: "project", Name: "key"})
	Check(b, err)
	tenant := Must(records.Authenticate(b.Context(), key))(b).Tenant
	d.project, d.client = tenant.Project, &api.Client{Key: key, Patience: -1}
	d.db = Must(pgx.Connect(b.Context(), d.postgres.URL))(b)
	b.Cleanup(func() { Check(b, d.db.Close(context.Background())) })

	d.seed()
	ample := new(int64(1 << 40))
	Check(b, records.SetQuota(b.Context(), tenant, api.Quota{Sandboxes: ample, RunningSandboxes: ample, MemoryMB: ample}, "benchmark"))
	Check(b, records.FoldTallies(b.Context()))
	// A database that had grown to this size would have had time for these.
	Must(records.TakeChanges(b.Context()))(b)
	Check(b, records.PublishEvents(b.Context()))
	d.exec(`VACUUM ANALYZE`)
	d.exec(`CHECKPOINT`)
	return d
}

func (d *deployment) exec(sql string, args ...any) {
	d.Helper()
	Must(d.db.Exec(d.Context(), sql, args...))(d)
}

func (d *deployment) count(rows string, args ...any) (n int) {
	d.Helper()
	Check(d, d.db.QueryRow(d.Context(), `SELECT count(*) FROM `+rows, args...).Scan(&n))
	return n
}

func (d *deployment) startControl() {
	// Nothing that is measured needs Vault.
	vault := httptest.NewServer(http.NotFoundHandler())
	d.Cleanup(vault.Close)
	address := fmt.Sprint("127.0.0.1:", testserver.FreePorts(d, 1)[0])
	command := exec.Command(filepath.Join(BinDir(), "yurt"), "serve", "control", "--listen", address, "--tls-dir", string(d.Control))
	command.Env = []string{
		"YURT_DATABASE_URL=" + d.postgres.URL, "CONSUL_HTTP_ADDR=" + d.consul.URL, "NOMAD_ADDR=" + d.Nomad.URL, "VAULT_ADDR=" + vault.URL, "VAULT_TOKEN=none",
	}
	log := Must(os.Create(filepath.Join(d.TempDir(), "control.log")))(d)
	d.Cleanup(func() {
		if Check(d, log.Close()); d.Failed() {
			d.Logf("the control plane's log:\n%.8000s", Must(os.ReadFile(log.Name()))(d))
		}
	})
	command.Stderr = log
	d.control = testserver.Start(d, command, "http://"+address, syscall.SIGTERM)
	d.client.URL = d.control.URL
}

// cpu is the processor time of the control plane, PostgreSQL and Consul. The simulation's is left out.
type cpu [3]time.Duration

func (c cpu) total() time.Duration { return c[0] + c[1] + c[2] }

// cpuFor returns what work costs for each of its parts.
func (d *deployment) cpuFor(parts int, work func()) (used cpu) {
	read := func() cpu { return cpu{CPUOf(d.control.PID), CPUOfFamily(d.postgres.PID), CPUOf(d.consul.PID)} }
	before := read()
	work()
	for i, after := range read() {
		used[i] = (after - before[i]) / time.Duration(parts)
	}
	return used
}
