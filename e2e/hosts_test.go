package e2e_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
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
	"github.com/yurt-sandbox/yurt/host/archive/bucket/buckettest"
	"github.com/yurt-sandbox/yurt/internal/atomicfile"
	"github.com/yurt-sandbox/yurt/internal/mtls"
	"github.com/yurt-sandbox/yurt/internal/stack"
	"github.com/yurt-sandbox/yurt/internal/supervisor"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// startSecondHost runs copies of the stack's Nomad client, host service and gateway,
// with files, ports and users of their own. It is the only host that takes new slots.
func startSecondHost(t *testing.T) {
	dir, vms, group := filepath.Join(local.Root, "second"), filepath.Join(string(local.VMs()), "second"), local.Cgroup()+"-second"
	dirs := supervisor.Dirs{Run: filepath.Join(dir, "run"), Logs: filepath.Join(stateDir(), "logs")}
	Check(t, errors.Join(os.MkdirAll(dirs.Run, 0o755), os.Mkdir(vms, 0o700)))
	outputOf(t, exec.Command("cp", "-a", "--reflink", local.VMs().Boot(), string(local.VMs().Templates()), vms))
	var services []supervisor.Service
	var tokens map[string]string
	Check(t, atomicfile.ReadJSON(filepath.Join(local.Root, "secrets", "services.json"), &services))
	Check(t, atomicfile.ReadJSON(filepath.Join(local.Root, "secrets", "tokens.json"), &tokens))
	services = slices.DeleteFunc(services, func(s supervisor.Service) bool {
		return s.Name != stack.NomadClient && s.Name != stack.Host && s.Name != stack.Gateway
	})
	moved := strings.NewReplacer(
		local.Root+"/run", dirs.Run, local.Root+"/certs", dir+"/certs", local.Root+"/data", dir+"/data", local.Root+"/conf/nomad-client", dir+"/nomad-client",
		string(local.VMs()), vms, local.Root, local.Root, string(local.Cgroup()), string(group), fmt.Sprint(local.FirstUID()), fmt.Sprint(local.FirstUID()+10_000),
		local.Address(mtls.Host), "127.0.0.1:11001", local.Address(mtls.Gateway), "127.0.0.1:11002",
		metricsAddress(t, stack.Host), "127.0.0.1:11004", metricsAddress(t, stack.Gateway), "127.0.0.1:11005",
	)

	var config map[string]any
	Check(t, json.Unmarshal([]byte(moved.Replace(string(Must(os.ReadFile(filepath.Join(local.Root, "conf", "nomad-client.json")))(t)))), &config))
	config["name"], config["ports"] = "second", map[string]int{"http": 11003}
	Check(t, atomicfile.WriteJSON(filepath.Join(dir, "nomad-client.json"), config, atomicfile.Options{Mode: 0o600}))
	admin := Must(nomad.NewClient(&nomad.Config{Address: access.NomadAddr, SecretID: tokens["nomad_management_token"]}))(t)
	nodeOf := func(name string) (id string) {
		Eventually(t, func() error {
			nodes, _, err := admin.Nodes().List(&nomad.QueryOptions{Filter: fmt.Sprintf(`Name == %q and Status == "ready"`, name)})
			if len(nodes) == 0 {
				return errors.Join(errors.New("Nomad has no node "+name), err)
			}
			id = nodes[0].ID
			return nil
		})
		return id
	}

	for _, service := range services {
		for i, argument := range service.Argv {
			if service.Argv[i] = moved.Replace(argument); argument == "local" {
				service.Argv[i] = "second"
			}
		}
		data, certs := filepath.Join(dir, "data", service.Name), filepath.Join(dir, "certs", service.Name)
		Check(t, errors.Join(os.MkdirAll(data, 0o755), os.Chown(data, service.UID, -1), os.MkdirAll(certs, 0o755)))
		if role := mtls.Role(service.Name); service.Name != stack.NomadClient {
			issued := Must(Must(local.VaultOperator())(t).Logical().Write("yurt-mtls/issue/"+service.Name, map[string]any{"common_name": role.Name("second")}))(t).Data
			Check(t, os.WriteFile(filepath.Join(certs, mtls.IdentityFile), fmt.Appendf(nil, "%s\n%s\n", issued["certificate"], issued["private_key"]), 0o644))
			Check(t, os.WriteFile(filepath.Join(certs, mtls.CAFile), fmt.Appendln(nil, issued["issuing_ca"]), 0o644))
		}
		service.Name = "second-" + service.Name
		Must(dirs.Start(service))(t)
	}
	first, second := nodeOf("local"), nodeOf("second")
	Must(admin.Nodes().ToggleEligibility(first, false, nil))(t)
	t.Cleanup(func() {
		Must(admin.Nodes().ToggleEligibility(second, false, nil))(t)
		Must(admin.Nodes().ToggleEligibility(first, true, nil))(t)
		Eventually(t, func() error {
			if left := Must(filepath.Glob(dir + "/data/nomad-client/alloc/*"))(t); len(left) > 0 {
				return fmt.Errorf("the second host still has %v", left)
			}
			return nil
		})
		for _, service := range services {
			Check(t, dirs.Stop("second-"+service.Name))
		}
		_, _, err := admin.Nodes().Purge(second, nil)
		Check(t, errors.Join(err, consulAPI(t, tokens["consul_token_host"]).Agent().ServiceDeregister(hostapi.HostService+"-second")))
		Check(t, errors.Join(group.Remove(), os.RemoveAll(vms), os.RemoveAll(dir)))
	})
}

func TestASandboxWakesOnAnotherHostThroughS3(t *testing.T) {
	// `make fleet` has two hosts and S3 too.
	SoakOnly(t)
	s3 := buckettest.StartSeaweed(t)
	t.Setenv("AWS_ACCESS_KEY_ID", s3.Config.AccessKey)
	t.Setenv("AWS_SECRET_ACCESS_KEY", s3.Config.SecretKey)
	Contains(t, "the refusal of a mistyped bucket", outcomeOf(t, yurt("up", "--storage", "s3://mistyped", "--s3-endpoint", s3.Config.Endpoint)).stderr, "cannot be read")
	t.Cleanup(func() { Check(t, up("--storage", "")) })
	Check(t, up("--storage", "s3://"+s3.Config.Bucket+"/a/prefix", "--s3-endpoint", s3.Config.Endpoint))

	secret := store(t, client, api.Owner{}, "moved", boundTo("moved.test"))
	g := newGuestOf(t, client, api.CreateSandbox{Resources: api.Resources{MemoryMB: 128}, Network: new(using("moved", "moved.test")), Volumes: []api.Mount{{Name: Must(client.CreateVolume(t.Context(), api.CreateVolume{Name: "moved"}))(t).Name, Path: "/v"}}})
	finish := startCounter(t, g.id)
	sh(t, g.id, "echo kept >/v/note")
	startSecondHost(t)
	t.Cleanup(func() {
		Check(t, errors.Join(client.DeleteSandbox(context.Background(), g.id), client.DeleteVolume(context.Background(), "moved")))
	})

	// A store that takes connections and never answers is the slowest kind to give up on.
	Check(t, syscall.Kill(s3.PID, syscall.SIGSTOP))
	_, err := client.SuspendSandbox(t.Context(), g.id, api.Suspend{})
	Check(t, syscall.Kill(s3.PID, syscall.SIGCONT))
	wantProblem(t, err, api.CodeStorageUnavailable, "not answering")
	Equal(t, "the state", Must(client.Sandbox(t.Context(), g.id))(t).State, api.StateRunning)

	suspend(t, g.id)
	Equal(t, "its host", Must(client.WakeSandbox(t.Context(), g.id, api.Wake{WaitSeconds: new(Patience.Seconds())}))(t).Host, "second")
	finish()
	wantTheRightTime(t, g.id)
	Equal(t, "its volume", sh(t, g.id, "cat /v/note"), "kept")
	Equal(t, "the token", g.bearerAt(t, "moved.test"), secret)
}
