package e2e_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/internal/hostfiles"
	"github.com/yurt-sandbox/yurt/internal/image"
	"github.com/yurt-sandbox/yurt/internal/proc"
	"github.com/yurt-sandbox/yurt/internal/setup"
	"github.com/yurt-sandbox/yurt/internal/stack"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func create(t testing.TB, request api.CreateSandbox) api.Sandbox {
	t.Helper()
	sandbox := Must(client.CreateSandbox(t.Context(), request))(t)
	deleteLater(t, sandbox.ID)
	return sandbox
}

func deleteLater(t testing.TB, id string) {
	t.Cleanup(func() { Check(t, client.DeleteSandbox(context.Background(), id)) })
}

// sh returns the output of a script that must succeed.
func sh(t testing.TB, sandbox, script string) string {
	t.Helper()
	result := Must(client.Run(t.Context(), sandbox, api.RunCommand{Cmd: script, TimeoutSeconds: 3 * Patience.Seconds()}))(t)
	if result.ExitCode == nil || *result.ExitCode != 0 {
		t.Fatalf("%s: %+v", script, result)
	}
	return strings.TrimSpace(result.Stdout)
}

func background(t testing.TB, sandbox string, run api.RunCommand) string {
	t.Helper()
	run.Background = true
	return Must(client.Run(t.Context(), sandbox, run))(t).ID
}

func wantProblem(t testing.TB, err error, code api.Code, cause string) {
	t.Helper()
	Equal(t, fmt.Sprintf("the code of %q", err), api.CodeOf(err), code)
	Contains(t, "the error", fmt.Sprint(err), cause)
}

// request calls the API without the Go client. Headers are name, value, name...
func request(t testing.TB, method, path, body string, headers ...string) *http.Response {
	t.Helper()
	r := Must(http.NewRequestWithContext(t.Context(), method, access.URL+"/api/v1"+path, strings.NewReader(body)))(t)
	r.Header.Set("Authorization", "Bearer "+access.APIKey)
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	response := Must(http.DefaultClient.Do(r))(t)
	t.Cleanup(func() { _ = response.Body.Close() })
	return response
}

func decode[T any](t testing.TB, response *http.Response, status int) (value T) {
	t.Helper()
	body := Must(io.ReadAll(response.Body))(t)
	if response.StatusCode != status {
		t.Fatalf("got %s, want %d: %.500s", response.Status, status, body)
	}
	Check(t, json.Unmarshal(body, &value))
	return value
}

// nomadCLI has only what `yurt env` gives.
func nomadCLI(t testing.TB, args ...string) *exec.Cmd {
	command := exec.Command(Must(setup.Find("nomad"))(t), args...)
	command.Env, command.Dir = append(cleanEnv(), "NOMAD_ADDR="+access.NomadAddr, "NOMAD_TOKEN="+access.NomadToken), Root()
	return command
}

func nomadAPI(t testing.TB) *nomad.Client { return Must(access.Nomad())(t) }

func purgeLater(t testing.TB, job string) {
	t.Cleanup(func() {
		_, _, err := nomadAPI(t).Jobs().Deregister(job, true, nil)
		Check(t, err)
	})
}

func poolJob(t testing.TB) string {
	return string(Must(os.ReadFile(filepath.Join(Root(), "jobs", "pool.nomad.hcl")))(t))
}

// runPool runs a pool's job file with variables, each as name=value.
func runPool(t testing.TB, source, name string, variables ...string) {
	t.Helper()
	args := []string{"job", "run", "-detach", "-var", "name=" + name}
	for _, variable := range variables {
		args = append(args, "-var", variable)
	}
	command := nomadCLI(t, append(args, "-")...)
	command.Stdin = strings.NewReader(source)
	outputOf(t, command)
}

func awaitPool(t testing.TB, name string, ready func(api.Pool) bool) (pool api.Pool) {
	t.Helper()
	Eventually(t, func() error {
		pools, err := client.Pools(t.Context())
		for _, pool = range pools {
			if pool.Name == name && ready(pool) {
				return nil
			}
		}
		return errors.Join(fmt.Errorf("the pools are %+v", pools), err)
	})
	return pool
}

func awaitState(t testing.TB, id string, state api.State) (sandbox api.Sandbox) {
	t.Helper()
	Eventually(t, func() (err error) {
		if sandbox, err = client.Sandbox(t.Context(), id); err == nil && sandbox.State != state {
			err = fmt.Errorf("the sandbox is %+v, and never became %s", sandbox, state)
		}
		return err
	})
	return sandbox
}

func driver() hostapi.Slots {
	return hostapi.NewLocalClient(filepath.Join(local.Root, "run", hostapi.SlotsSocket))
}

func pidOf(t testing.TB, name string) int {
	processes := local.Status(t.Context()).Processes
	if i := slices.IndexFunc(processes, func(p stack.Process) bool { return p.Name == name }); i >= 0 {
		return processes[i].PID
	}
	return 0
}

// kill sends SIGKILL to one of the stack's processes, and waits until it is gone.
func kill(t testing.TB, pid int) {
	t.Helper()
	process := Must(proc.Open(Must(proc.Identify(pid))(t)))(t)
	process.Signal(syscall.SIGKILL)
	<-process.Done()
}

func awaitHealthy(t testing.TB) {
	t.Helper()
	Eventually(t, func() error {
		if problems := local.Status(t.Context()).Problems; len(problems) > 0 {
			return errors.New(strings.Join(problems, "; "))
		}
		_, err := driver().Inventory(t.Context(), 0)
		return err
	})
}

// slotOf reads the driver's own record of a sandbox.
func slotOf(t testing.TB, sandbox string) (dir string, pid int) {
	t.Helper()
	for _, path := range Must(filepath.Glob(local.VMs().Slots() + "/*/slot.json"))(t) {
		var record struct {
			Sandbox hostapi.Sandbox
			Process proc.ID
		}
		if text, _ := os.ReadFile(path); json.Unmarshal(text, &record) == nil && record.Sandbox.ID == sandbox {
			return filepath.Dir(path), record.Process.PID
		}
	}
	t.Fatalf("no slot holds %s", sandbox)
	return "", 0
}

// installFixture returns the template's name once the control plane and Nomad have heard of it.
func installFixture(t testing.TB, fixture image.Fixture) string {
	t.Helper()
	Check(t, hostfiles.InstallFixture(t.Context(), local.VMs().Templates(), fixture))
	Eventually(t, func() error {
		templates, err := client.Templates(t.Context())
		if !slices.ContainsFunc(templates, func(template api.Template) bool { return template.Name == fixture.Template() }) {
			return errors.Join(fmt.Errorf("the templates are %v", templates), err)
		}
		// A second host that an earlier test had may still be listed.
		nodes, _, err := nomadAPI(t).Nodes().List(nil)
		for _, node := range nodes {
			if info, _, err := nomadAPI(t).Nodes().Info(node.ID, nil); err == nil && strings.Contains(info.Attributes["driver.yurt.templates"], fixture.Template()) {
				return nil
			}
		}
		return errors.Join(errors.New("no node of Nomad's has it"), err)
	})
	return fixture.Template()
}
