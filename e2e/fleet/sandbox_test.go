package fleet_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// connected lets a sandbox call origin.test with the project's credential.
var connected = api.CreateSandbox{Network: &api.Network{Allow: api.Hosts("origin.test"), Credentials: []string{"token"}}}

const secret = "a-secret-of-the-fleet"

var credential = api.SetCredential{Value: secret, Terms: api.Terms{Bindings: []api.Binding{{Host: "origin.test"}}}}

func (c *cluster) create(t *testing.T, request api.CreateSandbox) api.Sandbox {
	t.Helper()
	sandbox := Must(c.CreateSandbox(t.Context(), request))(t)
	t.Cleanup(func() { Check(t, c.DeleteSandbox(context.Background(), sandbox.ID)) })
	return sandbox
}

// createOn keeps Nomad from starting slots elsewhere, and uses up those that are warm there.
func (c *cluster) createOn(t *testing.T, host *machine, requests ...api.CreateSandbox) (ids []string) {
	t.Helper()
	other := c.node(t, c.other(host)).ID
	Must(c.nomad.Nodes().ToggleEligibility(other, false, nil))(t)
	defer func() { Must(c.nomad.Nodes().ToggleEligibility(other, true, nil))(t) }()
	for len(ids) < len(requests) {
		if sandbox := c.create(t, requests[len(ids)]); sandbox.Host == host.name {
			ids = append(ids, sandbox.ID)
		} else {
			Check(t, c.DeleteSandbox(t.Context(), sandbox.ID))
		}
	}
	c.awaitWarm(t)
	return ids
}

func (c *cluster) other(host *machine) *machine { return c.hosts[1-slices.Index(c.hosts, host)] }

func (c *cluster) sh(t *testing.T, id, script string) string {
	t.Helper()
	result := Must(c.Run(t.Context(), id, api.RunCommand{Cmd: script, TimeoutSeconds: Patience.Seconds()}))(t)
	if result.ExitCode == nil || *result.ExitCode != 0 {
		t.Fatalf("%s: %+v", script, result)
	}
	return strings.TrimSpace(result.Stdout)
}

func (c *cluster) await(t *testing.T, id string, state api.State, host *machine) (sandbox api.Sandbox) {
	t.Helper()
	Eventually(t, func() (err error) {
		if sandbox, err = c.Sandbox(t.Context(), id); err == nil && (sandbox.State != state || host != nil && sandbox.Host != host.name) {
			err = fmt.Errorf("the sandbox is %s on %q (%s), and never became %s", sandbox.State, sandbox.Host, sandbox.Reason, state)
		}
		return err
	})
	return sandbox
}

func (c *cluster) wantWake(t *testing.T, id string, host *machine, from api.Origin) {
	t.Helper()
	woken := Must(c.WakeSandbox(t.Context(), id, api.Wake{}))(t)
	Equal(t, "where it woke, and from what", fmt.Sprint(woken.Host, " ", woken.WokeFrom), fmt.Sprint(host.name, " ", from))
}

func wantProblem(t *testing.T, err error, code api.Code, cause string) {
	t.Helper()
	Equal(t, fmt.Sprintf("the code of %q", err), api.CodeOf(err), code)
	Contains(t, "the error", fmt.Sprint(err), cause)
}

// wantInjection waits until a request from the guest brings the secret to the origin.
func (c *cluster) wantInjection(t *testing.T, id string) {
	t.Helper()
	path := "origin.test/" + rand.Text()
	c.sh(t, id, "until curl -fs https://"+path+"; do sleep 0.5; done")
	Equal(t, "what the origin got", c.world.Got(path)[0].Request.Header.Get("Authorization"), "Bearer "+secret)
}

// count starts a process, and follows its output. Afterwards that must be one unbroken run.
func (c *cluster) count(t *testing.T, id string) (finish func()) {
	var output bytes.Buffer
	started, ended := make(chan struct{}), make(chan error, 1)
	go func() {
		patient := *c.Client
		patient.Patience = Patience
		_, err := patient.Stream(t.Context(), id, api.RunCommand{Cmd: "mkfifo /tick; exec 4<>/tick; until [ -e /stop ]; do echo $((++n)); read -t 0.5 <&4; done; echo $((++n))"},
			api.Watcher{Stdout: &output, Started: func(api.Command) { close(started) }})
		ended <- err
	}()
	select {
	case <-started:
	case err := <-ended:
		t.Fatal("the counter ended at once:", err)
	}
	return func() {
		t.Helper()
		c.sh(t, id, "touch /stop")
		Check(t, <-ended)
		counts := strings.Fields(output.String())
		Equal(t, "whether it counted at all", len(counts) > 1, true)
		for i, count := range counts {
			if count != strconv.Itoa(i+1) {
				t.Fatalf("line %d of the counter's output is %q", i+1, count)
			}
		}
	}
}

// remember leaves a value that only a process's memory has, and returns the check for it.
func (c *cluster) remember(t *testing.T, id string) (check func()) {
	value := rand.Text()
	c.sh(t, id, "mkfifo /ask")
	Must(c.Run(t.Context(), id, api.RunCommand{Cmd: "while :; do echo " + value + " >/ask; done", Background: true}))(t)
	return func() {
		t.Helper()
		Equal(t, "what its process remembers", c.sh(t, id, "timeout 60 head -n 1 /ask"), value)
	}
}

// awaitGone waits until no slot on a host's disk is the sandbox's.
func awaitGone(t *testing.T, host *machine, id string) {
	t.Helper()
	Eventually(t, func() error {
		if slotFile(host, id) != "" {
			return errors.New(host.name + " still has " + id)
		}
		return nil
	})
}

func slotFile(host *machine, id string) string {
	records, _ := filepath.Glob(host.path("yurt/vms/slots/*/slot.json"))
	for _, path := range records {
		if text, _ := os.ReadFile(path); bytes.Contains(text, []byte(id)) {
			return path
		}
	}
	return ""
}
