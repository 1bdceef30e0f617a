package fleet_test

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// testRestore follows docs/operations.md. All that outlives the disaster is the two backups and the store.
func (c *cluster) testRestore(t *testing.T) {
	asleep, running := c.create(t, connected).ID, c.create(t, api.CreateSandbox{}).ID
	recallAsleep, recallRunning := c.remember(t, asleep), c.remember(t, running)
	Must(c.SuspendSandbox(t.Context(), asleep, api.Suspend{}))(t)
	Must(c.CreateSnapshot(t.Context(), running, api.CreateSnapshot{}))(t)

	dump, keys := filepath.Join(c.top, "yurt.dump"), c.vaultKeys
	outputOf(t, exec.Command(program(t, "pg_dump"), "--format=custom", "--file", dump, databaseURL))
	var vaultBackup bytes.Buffer
	Check(t, c.vault.Sys().RaftSnapshot(&vaultBackup))

	// The backup's snapshot of this one is deleted with it, and only --deleted-retention keeps its data.
	Check(t, c.DeleteSandbox(t.Context(), asleep))
	for _, host := range c.hosts {
		Eventually(t, func() error {
			if copies := Must(filepath.Glob(host.path("yurt/vms/snapshots/*/snapshot.json")))(t); slices.ContainsFunc(copies, func(path string) bool {
				text, _ := os.ReadFile(path)
				return bytes.Contains(text, []byte(asleep))
			}) {
				return errors.New("the deleted sandbox's snapshot is still cached")
			}
			return nil
		})
	}
	later := Must(c.CreateSandbox(t.Context(), api.CreateSandbox{}))(t).ID

	_, _, err := c.nomad.Jobs().Deregister("yurt-control", false, &nomad.WriteOptions{Namespace: serviceSpace})
	Check(t, err)
	for _, m := range slices.Concat(c.hosts, c.controls, []*machine{c.database}) {
		m.cutPower(t)
		c.install(t, m)
	}
	for _, m := range slices.Concat(c.hosts, c.controls) {
		pruneFromConsul(t, m)
	}
	c.servers.stop(t, "vault", "KILL")
	Check(t, os.RemoveAll(c.servers.path("vault")))

	c.startVault(t)
	Check(t, c.vault.Sys().RaftSnapshotRestore(&vaultBackup, true))
	c.vaultKeys = keys
	c.unsealVault(t)
	c.database.boot(t)
	c.startPostgres(t)
	outputOf(t, exec.Command(program(t, "pg_restore"), "--exit-on-error", "--no-owner", "--dbname", databaseURL, dump))
	for _, m := range slices.Concat(c.hosts, c.controls) {
		c.join(t, m)
	}
	c.runServices(t)
	c.awaitWell(t)

	_, err = c.Sandbox(t.Context(), later)
	wantProblem(t, err, api.CodeSandboxNotFound, later)
	recallAsleep()
	c.wantInjection(t, asleep)
	c.await(t, running, api.StateFailed, nil)
	Equal(t, "what the running one wakes from", Must(c.WakeSandbox(t.Context(), running, api.Wake{}))(t).WokeFrom, api.FromSnapshot)
	recallRunning()
}

// pruneFromConsul frees a dead machine's name, and takes its listings with it.
func pruneFromConsul(t *testing.T, m *machine) {
	client := consulClient(t)
	Eventually(t, func() error {
		node, _, err := client.Catalog().Node(m.name, nil)
		if node != nil {
			err = errors.Join(errors.New("Consul still has "+m.name), client.Agent().ForceLeavePrune(m.name))
		}
		return err
	})
}
