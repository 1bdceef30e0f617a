package e2e_test

import (
	"bufio"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/internal/stack"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// yurtAs runs the stack's own copy, since the checkout may be closed to other users.
func yurtAs(uid uint32, args ...string) *exec.Cmd {
	command := yurt(args...)
	command.Path, command.Dir = filepath.Join(local.Root, "bin", "yurt"), "/"
	command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}}
	return command
}

func TestTheOwnerReadsEveryServicesLog(t *testing.T) {
	t.Parallel()
	var last time.Time
	said := map[string]string{}
	for line := range strings.Lines(outputOf(t, yurtAs(owner, "logs", "-n", "-1", "--json"))) {
		var entry struct {
			Time             time.Time
			Service, Message string
		}
		Check(t, json.Unmarshal([]byte(line), &entry))
		if entry.Time.Before(last) {
			t.Fatalf("%s comes after %v", line, last)
		}
		last = entry.Time
		// Only a line whose format was understood starts with its message.
		if len(said[entry.Service]) < 1<<20 {
			said[entry.Service] += "\n" + entry.Message
		}
	}
	for service, message := range map[string]string{
		stack.Control: "this replica leads", stack.Postgres: "database system is ready", stack.NomadClient: "client",
	} {
		Contains(t, "the log of "+service, said[service], "\n"+message)
	}
	Equal(t, "the lines of the last entry", strings.Count("\n"+outputOf(t, yurtAs(owner, "logs", "postgres", "-n", "1")), "\n2"), 1)

	refused := request(t, http.MethodPost, "/sandboxes/s"+strings.Repeat("a", 20)+"/pause", "")
	Equal(t, "the status", refused.StatusCode, http.StatusNotFound)
	// The driver says nothing while all is well, so this speaks for it, to see how Nomad passes that on.
	Check(t, os.WriteFile(fmt.Sprintf("/proc/%d/fd/2", pidOf(t, stack.Driver)), []byte(`{"@level":"WARN","@message":"a \u001b[2J test","sandbox":"s123"}`+"\n"), 0))
	for filter, want := range map[string]string{
		"--request-id " + refused.Header.Get("X-Request-Id"): `^\S+ \S+ control +INFO  request .*status=404.*$`,
		"driver --sandbox s123":                              `^\S+ \S+ driver +WARN  a \\x1b\[2J test: .*sandbox=s123.*$`,
	} {
		Eventually(t, func() error {
			if found := outputOf(t, yurtAs(owner, strings.Fields("logs "+filter)...)); !regexp.MustCompile(want).MatchString(found) {
				return fmt.Errorf("%s finds %q", filter, found)
			}
			return nil
		})
	}
	Contains(t, "the status", outcomeOf(t, yurtAs(owner, "status")).stdout, local.MetricsURL(stack.Gateway))
	Contains(t, "another user's error", outcomeOf(t, yurtAs(owner+1, "logs")).stderr, "the user who ran `yurt up`")
}

func TestCompletionOffersWhatACommandCanActOn(t *testing.T) {
	t.Parallel()
	id := create(t, api.CreateSandbox{Metadata: map[string]string{"task": "$(id)"}}).ID
	complete := func(line string) string {
		return outputOf(t, yurtAs(owner, strings.Split("__complete "+line, " ")...))
	}
	sh(t, id, `mkdir /srv/app; touch '/srv/a;b' /srv/a$(printf '\033')`)
	Equal(t, "its files", complete("cp "+id+":/srv/a"), id+":/srv/app/\n:38")
	Contains(t, "what can be paused", complete("pause "+id[:8]), id+"\trunning, base, ")
	Equal(t, "what can be woken", complete("wake "+id[:8]), ":36")

	Must(client.PauseSandbox(t.Context(), id))(t)
	Equal(t, "what can be paused afterwards", complete("pause "+id[:8]), ":36")
	Contains(t, "what can be woken afterwards", complete("wake "+id[:8]), "task=__id_\n")
	Equal(t, "its files while it sleeps", complete("cp "+id+":/srv/a"), ":36")
	Equal(t, "its state after that", Must(client.Sandbox(t.Context(), id))(t).State, api.StatePaused)

	Contains(t, "the templates", complete("create -t ba"), "base\ttemplate")
	Contains(t, "the pools", complete("create --pool ba"), "base\t")
	Contains(t, "the projects", complete("audit --project def"), "default\n")
}

func TestTheCLIFollowsEventsAndReportsUsage(t *testing.T) {
	t.Parallel()
	user := "follower-" + rand.Text()
	follow := func(args ...string) (next func() string) {
		command := yurt(append([]string{"events", "--user-id", user}, args...)...)
		lines := bufio.NewScanner(Must(command.StdoutPipe())(t))
		Check(t, command.Start())
		giveUp := time.AfterFunc(Patience, func() { _ = command.Process.Kill() })
		t.Cleanup(func() { _, _, _ = giveUp.Stop(), command.Process.Kill(), command.Wait() })
		return func() string { lines.Scan(); return lines.Text() }
	}
	id := create(t, api.CreateSandbox{UserID: user}).ID
	var first struct{ ID, Sandbox, State string }
	Check(t, json.Unmarshal([]byte(follow("--since", "1h", "--json")()), &first))
	Equal(t, "the first event", first.Sandbox+" "+first.State, id+" creating")
	next := follow("--after", first.ID)
	Contains(t, "the event after it", next(), id+" running")

	Contains(t, "the error for a shell line", outcomeOf(t, yurt("exec", id, "ls -l")).stderr, "put `sh -c` before it")
	outputOf(t, yurt("cp", filepath.Join(Root(), "LICENSE"), id+":/new/folder/"))
	Equal(t, "what a copy to a new folder made", sh(t, id, "ls /new/folder"), "LICENSE")
	outputOf(t, yurt("rm", id))
	Contains(t, "a later event", next(), id+" deleting")

	Eventually(t, func() error {
		if table := outputOf(t, yurt("pool", "stats", "base")); !regexp.MustCompile(`(?m)^local +[1-9]\d* +\d+% `).MatchString(table) {
			return errors.New(table)
		}
		return nil
	})
	for _, whose := range [][]string{{"project", "usage"}, {"project", "usage", "default", "--org", "default"}, {"org", "usage", "default"}} {
		Eventually(t, func() error {
			var history api.UsageHistory
			Check(t, json.Unmarshal([]byte(outputOf(t, yurt(append(whose, "--since", "3h", "--step", "hour", "--json")...))), &history))
			if history.Total.SandboxSeconds <= 0 || len(history.Items) != 4 {
				return fmt.Errorf("%v gives %+v", whose, history)
			}
			return nil
		})
	}
	Contains(t, "the table", outputOf(t, yurt("project", "usage")), "\nTotal")
	Contains(t, "the error for another name", outcomeOf(t, yurt("project", "usage", "absent")).stderr, "project_not_found")
}
