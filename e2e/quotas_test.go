package e2e_test

import (
	"net/http"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// The store's own tests race these limits. This one sees each refusal reach a caller and cost nothing.
func TestQuotasRefuseAndLoseNothing(t *testing.T) {
	ctx, admin := t.Context(), newProject(t, "bounded", "one")
	limit := func(quota api.Quota) { Must(client.SetOrganisationQuota(ctx, "bounded", quota))(t) }
	usage := func() api.Usage { return Must(admin.Usage(ctx))(t).Organisation.Usage }
	run := func(id, cmd string) (api.CommandResult, error) { return admin.Run(ctx, id, api.RunCommand{Cmd: cmd}) }
	limit(api.Quota{MemoryMB: new(int64(1024))})
	id := admin.sandbox(t, api.CreateSandbox{})
	Must(run(id, "head -c 4M /dev/urandom >/dev/shm/kept"))(t)

	_, forkErr := admin.ForkSandbox(ctx, id, api.Fork{Count: 2})
	_, createErr := admin.CreateSandbox(ctx, api.CreateSandbox{Resources: api.Resources{MemoryMB: 513}})
	// No host has this much, and waiting for one would not help.
	_, hugeErr := admin.CreateSandbox(ctx, api.CreateSandbox{Resources: api.Resources{MemoryMB: 262144}})
	_, rebootErr := admin.RebootSandbox(ctx, id, api.Reboot{Resources: api.Resources{MemoryMB: 1025}})
	for _, err := range []error{forkErr, createErr, hugeErr, rebootErr} {
		wantProblem(t, err, api.CodeQuotaExceeded, "quota of memory_mb is 1024")
	}
	Equal(t, "the usage", usage(), api.Usage{Sandboxes: 1, RunningSandboxes: 1, MemoryMB: 512})

	none := new(int64(0))
	limit(api.Quota{RunningSandboxes: none, MemoryMB: new(int64(600)), StoredBytes: none})
	_, err := admin.RebootSandbox(ctx, id, api.Reboot{Resources: api.Resources{MemoryMB: 601}})
	wantProblem(t, err, api.CodeQuotaExceeded, "memory_mb")
	_, snapshotErr := admin.CreateSnapshot(ctx, id, api.CreateSnapshot{})
	_, volumeErr := admin.CreateVolume(ctx, api.CreateVolume{Name: "data"})
	for _, err := range []error{snapshotErr, volumeErr} {
		wantProblem(t, err, api.CodeQuotaExceeded, "stored_bytes")
	}
	Must(admin.SuspendSandbox(ctx, id, api.Suspend{}))(t)
	_, wakeErr := admin.WakeSandbox(ctx, id, api.Wake{})
	_, runErr := run(id, "true")
	for _, err := range []error{wakeErr, runErr} {
		wantProblem(t, err, api.CodeQuotaExceeded, "running_sandboxes is 0")
	}

	limit(api.Quota{StoredBytes: none})
	first := usage().StoredBytes
	Equal(t, "what its memory kept", Must(run(id, "wc -c </dev/shm/kept"))(t).Stdout, "4194304\n")
	Must(admin.SuspendSandbox(ctx, id, api.Suspend{}))(t)
	if second := usage().StoredBytes; first < 4<<20 || second < first || second > first+32<<20 {
		t.Errorf("it counted for %d bytes, and after a second suspend for %d", first, second)
	}
	Check(t, admin.DeleteSandbox(ctx, id))
	Equal(t, "the usage", usage(), api.Usage{})
}

func TestARateLimitLeavesAnAdminAbleToAct(t *testing.T) {
	ctx, admin := t.Context(), newProject(t, "hasty", "one")
	member := admin.key(t, api.RoleMember)
	Must(admin.SetProjectQuota(ctx, "hasty", "one", api.Quota{RequestsPerMinute: new(int64(2))}))(t)
	for _, want := range []int{http.StatusOK, http.StatusOK, http.StatusTooManyRequests} {
		Equal(t, "the status", member.request(t, http.MethodGet, "/sandboxes", "").StatusCode, want)
	}
	_, err := admin.Usage(ctx)
	wantProblem(t, err, api.CodeRateLimited, "the project is over its limit of 2")
	Check(t, admin.RevokeKey(ctx, member.id))

	Must(admin.SetProjectQuota(ctx, "hasty", "one", api.Quota{RequestsPerMinute: new(int64(120))}))(t)
	for err = nil; err == nil; {
		_, err = admin.WhoAmI(ctx)
	}
	wantProblem(t, err, api.CodeRateLimited, "120")
	patient := &api.Client{URL: admin.URL, Key: admin.Key}
	Equal(t, "what a client that waits gets", Must(patient.WhoAmI(ctx))(t).ID, admin.id)
}
