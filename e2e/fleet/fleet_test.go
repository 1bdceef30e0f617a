package fleet_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"math/big"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// The parts share one cluster, and each leaves it well.
func TestAFleet(t *testing.T) {
	c := startCluster(t)
	c.deploy(t)
	Must(c.SetCredential(t.Context(), api.Owner{}, "token", credential))(t)
	for _, part := range []struct {
		name string
		test func(*testing.T)
	}{
		{"placement", c.testPlacement},
		{"monitoring", c.testMonitoring},
		{"certificates renew themselves", c.certificateTest(t)},
		{"drain", c.testDrain},
		{"partition", c.testPartition},
		{"outage of Nomad", c.testNomadOutage},
		{"outage of Consul", c.testConsulOutage},
		{"outage of Vault", c.testVaultOutage},
		{"outage of PostgreSQL", c.testPostgresOutage},
		{"rolling upgrade", c.testUpgrade},
		{"loss of a host and the leader", c.testLoss},
		{"backup and restore", c.testRestore},
	} {
		if !t.Run(part.name, part.test) {
			return
		}
		c.awaitWell(t)
	}
}

func (c *cluster) testPlacement(t *testing.T) {
	odd := c.create(t, api.CreateSandbox{Resources: api.Resources{MemoryMB: 136, DiskMB: 1024}})
	Equal(t, "the host name in a sandbox that no pool serves", c.sh(t, odd.ID, "hostname"), odd.ID)

	byHost := map[string][]string{odd.Host: {odd.ID}}
	for {
		sandbox, err := c.CreateSandbox(t.Context(), connected)
		if err != nil {
			wantProblem(t, err, api.CodeNoCapacity, "memory is exhausted on 2")
			break
		}
		defer func() { Check(t, c.DeleteSandbox(t.Context(), sandbox.ID)) }()
		byHost[sandbox.Host] = append(byHost[sandbox.Host], sandbox.ID)
	}
	for _, host := range c.hosts {
		ids := byHost[host.name]
		Equal(t, "the sandboxes on "+host.name, len(ids), 6)
		c.awaitHost(t, host, func(listed api.Host) bool { return listed.Sandboxes == len(ids) })
		for _, replica := range c.controls {
			one := *c
			one.Client = &api.Client{URL: c.URL, Key: c.Key, HTTP: c.replica(replica)}
			one.wantInjection(t, ids[len(ids)-1])
		}
	}
}

// servedSerial is that of the certificate which a service shows to a caller that has none.
func servedSerial(m *machine, port int) (serial *big.Int) {
	conn, err := tls.Dial("tcp", fmt.Sprint(m.ip, ":", port), &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(state tls.ConnectionState) error {
		serial = state.PeerCertificates[0].SerialNumber
		return nil
	}})
	if err == nil {
		_ = conn.Close()
	}
	return serial
}

// certificateTest notes how things stand now. The later parts outlast every first certificate, the control plane's too.
func (c *cluster) certificateTest(t *testing.T) func(*testing.T) {
	first := map[int]*big.Int{7401: servedSerial(c.hosts[0], 7401), 7402: servedSerial(c.hosts[0], 7402)}
	tasks := c.serviceTasks(t)
	return func(t *testing.T) {
		for port, before := range first {
			Eventually(t, func() error {
				if now := servedSerial(c.hosts[0], port); now == nil || now.Cmp(before) == 0 {
					return errors.New("the certificate is still the first")
				}
				return nil
			})
		}
		Equal(t, "the services' tasks", c.serviceTasks(t), tasks)
	}
}

// serviceTasks differs once any service has been restarted or replaced.
func (c *cluster) serviceTasks(t *testing.T) string {
	allocations, _, err := c.nomad.Allocations().List(&nomad.QueryOptions{Namespace: serviceSpace})
	Check(t, err)
	started := map[string]string{}
	for _, allocation := range allocations {
		for name, state := range allocation.TaskStates {
			if state.State == "running" {
				started[name+" on "+allocation.NodeName] = fmt.Sprint(state.StartedAt, state.Restarts)
			}
		}
	}
	Equal(t, "how many services run", len(started), 6)
	return fmt.Sprint(started)
}
