package fleet_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// through checks what every outage must leave alone: a running sandbox, its stream, and the services.
func (c *cluster) through(t *testing.T, outage func(running string)) {
	running := c.create(t, connected).ID
	finish := c.count(t, running)
	c.wantInjection(t, running)
	c.awaitWarm(t)
	tasks := c.serviceTasks(t)

	outage(running)

	c.awaitWell(t)
	finish()
	c.wantInjection(t, running)
	c.wantInjection(t, c.create(t, connected).ID)
	for _, event := range Must(c.SandboxEvents(t.Context(), running))(t) {
		Equal(t, fmt.Sprintf("whether %+v is part of a create", event), event.State == api.StateCreating || event.State == api.StateRunning, true)
	}
	Equal(t, "the services' tasks", c.serviceTasks(t), tasks)
}

// impatient does not retry.
func (c *cluster) impatient() *api.Client {
	client := *c.Client
	client.Patience = -1
	return &client
}

func wantRetryable(t *testing.T, err error, cause string) {
	t.Helper()
	wantProblem(t, err, api.CodeUnavailable, cause)
	problem, _ := errors.AsType[*api.Problem](err)
	Equal(t, "whether it is retryable", problem != nil && problem.Retryable, true)
}

func (c *cluster) testNomadOutage(t *testing.T) {
	c.through(t, func(running string) {
		c.servers.stop(t, "nomad", "KILL")
		for range warm {
			c.wantInjection(t, c.create(t, connected).ID)
		}
		_, err := c.impatient().CreateSandbox(t.Context(), api.CreateSandbox{})
		wantRetryable(t, err, "Nomad")
		c.wantInjection(t, running)
		c.wantOutage(t, "nomad", true)
		c.startNomadServer(t)
	})
}

func (c *cluster) testConsulOutage(t *testing.T) {
	c.through(t, func(running string) {
		everywhere := slices.Concat([]*machine{c.servers}, c.controls, c.hosts)
		// First the server alone, and then each agent too. These are more than were warm.
		for _, stopped := range [][]*machine{everywhere[:1], everywhere[1:]} {
			for _, m := range stopped {
				m.stop(t, "consul", "KILL")
			}
			for range warm + 1 {
				sandbox := c.create(t, connected)
				c.wantInjection(t, sandbox.ID)
				Check(t, c.DeleteSandbox(t.Context(), sandbox.ID))
			}
		}
		c.wantInjection(t, running)
		c.wantOutage(t, "consul", true)
		for _, m := range everywhere {
			c.startConsul(t, m)
		}
		awaitConsul(t)
	})
}

func (c *cluster) testVaultOutage(t *testing.T) {
	c.through(t, func(running string) {
		c.servers.stop(t, "vault", "KILL")
		_, err := c.impatient().CreateSandbox(t.Context(), connected)
		wantRetryable(t, err, "Vault")
		_, err = c.impatient().SetCredential(t.Context(), api.Owner{}, "token", credential)
		wantRetryable(t, err, "Vault")
		plain := c.create(t, api.CreateSandbox{}).ID
		_, err = c.impatient().SuspendSandbox(t.Context(), plain, api.Suspend{})
		wantRetryable(t, err, "Vault")
		Equal(t, "a command's output", c.sh(t, running, "echo alive"), "alive")
		c.wantOutage(t, "vault", true)
		c.startVault(t)
		Must(c.SuspendSandbox(t.Context(), plain, api.Suspend{}))(t)
	})

	// A service that restarts meanwhile makes do with what it had, and one that has nothing waits.
	restarted, rebooted := c.hosts[0], c.hosts[1]
	plain := c.createOn(t, restarted, api.CreateSandbox{})[0]
	c.servers.stop(t, "vault", "KILL")
	outputOf(t, restarted.command("sh", "-c", `kill -s KILL "$(pgrep -u yurt-gateway -x yurt)"`))
	Equal(t, "a command's output", c.sh(t, plain, "echo alive"), "alive")
	rebooted.cutPower(t)
	refusals := rebooted.taskLogCount("gateway", "from Vault; retrying")
	c.join(t, rebooted)
	Eventually(t, func() error {
		if rebooted.taskLogCount("gateway", "from Vault; retrying") == refusals {
			return errors.New("the gateway has not tried Vault")
		}
		return nil
	})
	c.startVault(t)
	c.awaitWell(t)
	c.wantInjection(t, c.createOn(t, rebooted, connected)[0])
}

func (c *cluster) testPostgresOutage(t *testing.T) {
	c.through(t, func(running string) {
		wantRefusals := func() {
			_, err := c.impatient().CreateSandbox(t.Context(), api.CreateSandbox{})
			wantRetryable(t, err, "database")
			_, err = c.impatient().Run(t.Context(), running, api.RunCommand{Cmd: "true"})
			wantRetryable(t, err, "database")
		}
		c.database.stop(t, "postgres", "QUIT")
		wantRefusals()
		c.wantOutage(t, "postgresql", false)
		c.startPostgres(t)
		c.awaitWell(t)

		// This one is silent, and outlasts the hosts' leases. No host is held to be lost for it.
		c.database.partition(t)
		wantRefusals()
		host := c.hosts[slices.IndexFunc(c.hosts, func(m *machine) bool { return slotFile(m, running) != "" })]
		lapses := host.taskLogCount("gateway", "lease has lapsed")
		Eventually(t, func() error {
			if host.taskLogCount("gateway", "lease has lapsed") == lapses {
				return errors.New("the lease has not lapsed")
			}
			return nil
		})
		c.database.heal(t)
	})
}
