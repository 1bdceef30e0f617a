package fleet_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/terraform/terraformtest"
)

// Nothing is in Nomad's default namespace or node pool.
const (
	serviceSpace, slotSpace = "yurt", "yurt-slots"
	controlPool, hostPool   = "services", "sandboxes"

	// lease is long enough for a guest to be seen with its network after it has been marked as failed.
	lease = 45 * time.Second
	warm  = 2
)

// deploy follows docs/deploy.md.
func (c *cluster) deploy(t *testing.T) {
	ca := filepath.Join(c.top, "ca.pem")
	Check(t, os.WriteFile(ca, c.world.Root, 0o644))
	terraformtest.ApplyPlatform(t, terraformtest.Servers{
		VaultAddress: vaultAddress, VaultToken: c.vaultKeys.RootToken, ConsulAddress: serversIP + ":8500", ConsulToken: consulToken, CAFile: ca,
	}, map[string]any{
		"namespace": serviceSpace, "nomad_jwks_url": nomadAddress + "/.well-known/jwks.json", "database_url": databaseURL, "certificate_ttl": "4m",
		"s3_access_key": c.s3.AccessKey, "s3_secret_key": c.s3.SecretKey, "api_certificate": string(Must(c.world.Identity("api.test"))(t)),
	}).WantCleanPlan(t)

	applyPolicy := func(file, namespace string, args ...string) {
		command := nomadCLI(t, nomadToken, slices.Concat([]string{"acl", "policy", "apply"}, args, []string{"-"})...)
		command.Stdin = strings.NewReader(strings.Replace(shipped(t, "nomad/"+file), `"default"`, `"`+namespace+`"`, 1))
		outputOf(t, command)
	}
	for _, namespace := range []string{serviceSpace, slotSpace} {
		outputOf(t, nomadCLI(t, nomadToken, "namespace", "apply", namespace))
		applyPolicy("deployer.policy.hcl", namespace, namespace)
	}
	applyPolicy("control.policy.hcl", slotSpace, "-namespace", serviceSpace, "-job", "yurt-control", "yurt-control")
	token, _, err := c.nomad.ACLTokens().Create(&nomad.ACLToken{Type: "client", Policies: []string{serviceSpace, slotSpace}}, nil)
	Check(t, err)
	c.deployer = token.SecretID

	for _, m := range slices.Concat(c.controls, c.hosts) {
		c.node(t, m)
	}
	c.runServices(t)
	c.run(t, "pool", "-var-file", "jobs/pools/base.hcl", "-var", "namespace="+slotSpace, "-var", "node_pool="+hostPool,
		"-var", "hypervisor="+Hypervisor(), "-var", fmt.Sprint("warm=", warm), "-var", "warm_max=0", "-var", "memory_mb=128", "-var", "disk_mb=1024")

	firstKey := exec.Command(filepath.Join(BinDir(), "yurt"), "key", "create", "first", "--role", "operator")
	firstKey.Env = []string{"YURT_DATABASE_URL=" + databaseURL}
	c.Client = &api.Client{URL: "https://api.test", Key: outputOf(t, firstKey), HTTP: c.balancer(t)}
	c.awaitWell(t)
}

func nomadCLI(t *testing.T, token string, args ...string) *exec.Cmd {
	command := exec.Command(program(t, "nomad"), args...)
	command.Env, command.Dir = []string{"NOMAD_ADDR=" + nomadAddress, "NOMAD_TOKEN=" + token}, Root()
	return command
}

func (c *cluster) run(t *testing.T, job string, args ...string) {
	t.Helper()
	command := nomadCLI(t, c.deployer, slices.Concat([]string{"job", "run", "-detach"}, args, []string{"jobs/" + job + ".nomad.hcl"})...)
	for name, value := range map[string]string{
		"namespace": serviceSpace, "node_pool": hostPool, "slot_namespace": slotSpace, "slot_node_pool": hostPool,
		"vault_address": vaultAddress, "cluster_ca": string(c.world.Root), "upstream_ca": string(c.world.Root),
		"storage": "s3://" + c.s3.Bucket, "s3_endpoint": c.s3.Endpoint, "host_memory_mb": "256", "gateway_memory_mb": "256",
		"control_args": fmt.Sprintf(`["--lease", "%s", "--deleted-retention", "1h"]`, lease),
	} {
		command.Env = append(command.Env, "NOMAD_VAR_"+name+"="+value)
	}
	outputOf(t, command)
}

func (c *cluster) runServices(t *testing.T, args ...string) {
	t.Helper()
	c.run(t, "host", args...)
	c.run(t, "gateway", args...)
	c.run(t, "control", append(args, "-var", "node_pool="+controlPool)...)
}

// replica calls one control plane, whatever the URL.
func (c *cluster) replica(m *machine) *http.Client {
	return c.dialling(func() *machine { return m })
}

func (c *cluster) dialling(choose func() *machine) *http.Client {
	return &http.Client{Transport: &http.Transport{TLSClientConfig: c.trust(), DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return (&net.Dialer{Timeout: 2 * time.Second}).DialContext(ctx, "tcp", choose().ip+":7400")
	}}}
}

func (c *cluster) healthy(ctx context.Context, m *machine) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "https://api.test/readyz", nil)
	response, err := c.replica(m).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return api.ReadProblem(response)
	}
	return nil
}

// balancer takes the healthy replicas in turn, or all of them if none is, as AWS's does.
func (c *cluster) balancer(t *testing.T) *http.Client {
	unwell, turn := make([]atomic.Bool, len(c.controls)), atomic.Int64{}
	for i, m := range c.controls {
		go func() {
			for ctx := t.Context(); ctx.Err() == nil; time.Sleep(time.Second) {
				unwell[i].Store(c.healthy(ctx, m) != nil)
			}
		}()
	}
	return c.dialling(func() *machine {
		i := int(turn.Add(1)) % 2
		if unwell[i].Load() && !unwell[1-i].Load() {
			i = 1 - i
		}
		return c.controls[i]
	})
}

// node waits until Nomad has the machine.
func (c *cluster) node(t *testing.T, m *machine) (node *nomad.NodeListStub) {
	t.Helper()
	Eventually(t, func() error {
		nodes, _, err := c.nomad.Nodes().List(&nomad.QueryOptions{Filter: fmt.Sprintf(`Name == %q and Status == "ready"`, m.name)})
		if len(nodes) != 1 {
			return errors.Join(fmt.Errorf("Nomad has %d nodes called %s", len(nodes), m.name), err)
		}
		node = nodes[0]
		return nil
	})
	return node
}

func (c *cluster) awaitHost(t *testing.T, m *machine, ready func(api.Host) bool) {
	t.Helper()
	Eventually(t, func() error {
		hosts, err := c.Hosts(t.Context())
		if !slices.ContainsFunc(hosts, func(host api.Host) bool { return host.Name == m.name && ready(host) }) {
			return errors.Join(fmt.Errorf("still waiting for %s, among %+v", m.name, hosts), err)
		}
		return nil
	})
}

func (c *cluster) awaitWarm(t *testing.T) {
	t.Helper()
	Eventually(t, func() error {
		pools, err := c.Pools(t.Context())
		if len(pools) != 1 || pools[0].Warm != warm || pools[0].Starting != 0 || pools[0].Problem != "" {
			return errors.Join(fmt.Errorf("the pools are %+v", pools), err)
		}
		return nil
	})
}

func (c *cluster) awaitWell(t *testing.T) {
	t.Helper()
	for _, m := range c.controls {
		Eventually(t, func() error { return c.healthy(t.Context(), m) })
	}
	for _, m := range c.hosts {
		c.node(t, m)
		c.awaitHost(t, m, func(host api.Host) bool {
			return host.State == api.HostReady && time.Until(host.LeaseUntil) > lease-10*time.Second
		})
	}
	c.awaitWarm(t)
}
