package e2e_test

import (
	"context"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/internal/beacon"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

var schemathesis = flag.String("schemathesis", "", "the program, for the test that needs it")

// The organisation's quota leaves no room for another VM. Otherwise the fuzzer would fill
// the host, and rightly be told no_capacity, which is a 503.
func TestSchemathesisFindsNoServerError(t *testing.T) {
	if *schemathesis == "" {
		t.Skip("`make schemathesis` runs it")
	}
	const name = "fuzzed"
	ctx, admin := t.Context(), newProject(t, name, name)
	operator := Must(client.CreateKey(ctx, api.CreateKey{Name: name, Role: api.RoleOperator}))(t)
	sandbox := admin.sandbox(t, api.CreateSandbox{})
	command := Must(admin.Run(ctx, sandbox, api.RunCommand{Cmd: "echo out", Terminal: &api.TerminalSize{Rows: 9, Columns: 9}}))(t).ID
	Must(client.SetOrganisationQuota(ctx, name, api.Quota{RunningSandboxes: new(int64(0)), MemoryMB: new(int64(0)), StoredBytes: new(int64(1 << 40))}))(t)
	// It finds keys and projects in the answers, and would shut itself and the test out.
	Must(database(t).Exec(ctx, `
		CREATE FUNCTION stay_open() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN
			IF TG_TABLE_NAME = 'api_keys' THEN NEW.revoked_at := NULL; ELSE NEW.quota := NEW.quota - 'requests_per_minute'; END IF;
			RETURN NEW;
		END $$;
		CREATE TRIGGER stay_open BEFORE UPDATE ON api_keys FOR EACH ROW WHEN (OLD.name IN ('fuzzed', 'yurt up')) EXECUTE FUNCTION stay_open();
		CREATE TRIGGER stay_open BEFORE UPDATE ON projects FOR EACH ROW EXECUTE FUNCTION stay_open();
		CREATE TRIGGER stay_open BEFORE UPDATE ON organisations FOR EACH ROW EXECUTE FUNCTION stay_open()`))(t)
	t.Cleanup(func() {
		// As an operator it sets every tenant's quota.
		Must(database(t).Exec(context.Background(), `DROP FUNCTION stay_open CASCADE; UPDATE organisations SET quota = '{}'; UPDATE projects SET quota = '{}'`))(t)
	})

	// It has no way of its own to send a tar, so it sends any bytes as one.
	hooks := filepath.Join(folderOf(t, map[string]string{"hooks.py": `__import__("schemathesis").serializer.alias("application/x-tar", "application/octet-stream")`}), "hooks.py")
	fuzz := func(t *testing.T, key string, filters ...string) {
		run := exec.CommandContext(ctx, *schemathesis, append([]string{
			"--config-file", filepath.Join(Root(), "e2e", "schemathesis.toml"), "run", access.URL + "/api/v1/openapi.json", "--url", access.URL + "/api/v1",
		}, filters...)...)
		run.Env = []string{"KEY=" + key, "SANDBOX=" + sandbox, "COMMAND=" + command, "TENANT=" + name, "PYTHONDONTWRITEBYTECODE=1", "PYTHONUTF8=1",
			"SCHEMATHESIS_HOOKS=" + hooks}
		run.Dir, run.Stdout, run.Stderr = t.TempDir(), os.Stdout, os.Stdout
		Check(t, run.Run())
		Must(holding("", key).WhoAmI(ctx))(t)
	}

	t.Run("inside a running sandbox", func(t *testing.T) {
		var killing sync.WaitGroup
		defer killing.Wait()
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		// A command that waits for input would hold its call for ever.
		killing.Go(func() {
			for beacon.Sleep(ctx, 500*time.Millisecond) {
				commands, _ := admin.Commands(ctx, sandbox)
				for _, command := range commands {
					if command.Running {
						_ = admin.Signal(ctx, sandbox, command.ID, "SIGKILL")
					}
				}
			}
		})
		fuzz(t, admin.Key, "--include-path-regex", `^/sandboxes/\{id\}/(commands|files|network|tokens|ports|traffic|usage)`)
	})
	t.Run("every route", func(t *testing.T) {
		Must(admin.SuspendSandbox(ctx, sandbox, api.Suspend{}))(t)
		// Those that can end the sandbox come last, so that the others find it.
		const ending = "^(delete|update)Sandbox"
		fuzz(t, admin.Key, "--exclude-operation-id-regex", ending)
		fuzz(t, admin.Key, "--include-operation-id-regex", ending)
	})
	t.Run("as an operator", func(t *testing.T) {
		fuzz(t, operator.Secret, "--include-path-regex", "^/(organisations|keys)")
	})
}
