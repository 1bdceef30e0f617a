package e2e_test

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	consul "github.com/hashicorp/consul/api"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/driver/slot"
	"github.com/yurt-sandbox/yurt/internal/mtls"
	"github.com/yurt-sandbox/yurt/internal/stack"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/internal/volume"
)

func TestServicesListenOnLoopbackAndFewAreRoot(t *testing.T) {
	sockets := outputOf(t, exec.Command("ss", "-Hlntup"))
	seen := 0
	for _, process := range local.Status(t.Context()).Processes {
		isRoot := strings.HasPrefix(Status(fmt.Sprint("/proc/", process.PID), "Uid"), "0 ")
		Equal(t, "whether "+process.Name+" is root", isRoot, process.Name == stack.Supervisor || process.Name == stack.NomadClient || process.Name == stack.Driver)
		for line := range strings.Lines(sockets) {
			if strings.Contains(line, fmt.Sprintf("pid=%d,", process.PID)) {
				seen++
				// Nomad's own ports are below this range, and its tasks' are above.
				if address := Must(netip.ParseAddrPort(strings.Fields(line)[4]))(t); !address.Addr().IsLoopback() || address.Port() < 12000 || address.Port() >= 20000 {
					t.Errorf("%s listens on %s", process.Name, address)
				}
			}
		}
	}
	if seen < 11 {
		t.Errorf("found only %d listeners in:\n%s", seen, sockets)
	}
}

func TestOnlyRootReadsTheStacksSecrets(t *testing.T) {
	key := filepath.Join(local.Root, "secrets", "vault-unseal.key")
	secret := string(Must(os.ReadFile(key))(t))
	root := Must(os.ReadFile(filepath.Join(local.Root, "secrets", "tokens.json")))(t)
	_, rootToken, _ := strings.Cut(string(root), `"vault_root_token": "`)
	rootToken, _, _ = strings.Cut(rootToken, `"`)
	search := func(uid int) string {
		grep := exec.Command("grep", "-rlsF", "--devices=skip", "--exclude-dir=vms", "--exclude=vms.img", "--exclude-dir=bin", "-f", "-", local.Root)
		grep.Stdin, grep.Dir = strings.NewReader(secret+"\n"+rootToken), "/"
		grep.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(uid)}}
		return outcomeOf(t, grep).stdout
	}
	Equal(t, "the files in which root finds them", strings.Count(search(0), "/secrets/"), 2)
	for _, uid := range []int{owner, local.FirstUID() + slot.UIDCount + 2, local.FirstUID() + slot.UIDCount + 6} {
		Equal(t, fmt.Sprint("the files in which uid ", uid, " finds them"), search(uid), "")
	}
}

func TestACLsAreOnAndTheOwnersTokensAreLimited(t *testing.T) {
	for _, url := range []string{access.NomadAddr + "/v1/jobs", access.ConsulAddr + "/v1/agent/self", access.VaultAddr + "/v1/sys/mounts"} {
		response := Must(http.Get(url))(t)
		Check(t, response.Body.Close())
		Equal(t, "the status without a token of "+url, response.StatusCode, http.StatusForbidden)
	}
	_, _, err := nomadAPI(t).ACLTokens().List(nil)
	Contains(t, "the error for listing tokens", fmt.Sprint(err), "403")
	err = consulAPI(t, access.ConsulToken).Agent().ServiceRegister(&consul.AgentServiceRegistration{Name: hostapi.HostService})
	Contains(t, "the error for posing as a host", fmt.Sprint(err), "403")

	nodes, _, err := nomadAPI(t).Nodes().List(nil)
	Check(t, err)
	for name := range nodes[0].Drivers {
		Equal(t, "a driver that jobs can use", name, "yurt")
	}
}

func TestHostsAnswerOnlyTheControlPlane(t *testing.T) {
	for _, server := range []mtls.Role{mtls.Host, mtls.Gateway} {
		call := func(change func(*tls.Config)) error {
			config := Must(local.Identity(mtls.Control).Client(server, "local"))(t)
			change(config)
			caller := http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
			response, err := caller.Get("https://" + local.Address(server))
			if err != nil {
				return err
			}
			return response.Body.Close()
		}
		Check(t, call(func(*tls.Config) {}))
		for name, change := range map[string]func(*tls.Config){
			"no certificate": func(c *tls.Config) { c.Certificates = nil },
			"the gateway's": func(c *tls.Config) {
				c.Certificates = Must(local.Identity(mtls.Gateway).Client(server, "local"))(t).Certificates
			},
			"another host": func(c *tls.Config) { c.ServerName = server.Name("other") },
		} {
			if call(change) == nil {
				t.Errorf("a call to the %s with %s succeeded", server, name)
			}
		}
	}
}

func TestDownLeavesNothingRunningAndUpFindsItsData(t *testing.T) {
	sandbox := create(t, api.CreateSandbox{Metadata: map[string]string{"kept": "yes"}}).ID
	paused := create(t, api.CreateSandbox{}).ID
	for _, id := range []string{sandbox, paused} {
		sh(t, id, "echo kept >/dev/shm/note")
	}
	Must(client.PauseSandbox(t.Context(), paused))(t)
	runPool(t, poolJob(t), "lasting", "warm=0")
	processes := local.Status(t.Context()).Processes

	for range 2 {
		outputOf(t, yurt("down"))
	}
	for _, process := range processes {
		if state := Status(fmt.Sprint("/proc/", process.PID), "State"); state != "" && state[0] != 'Z' {
			t.Errorf("%s is still running", process.Name)
		}
	}
	Equal(t, "the processes of the stack's users", len(ProcessesOf(local.FirstUID(), 10_000)), 0)
	Equal(t, "the mounts", len(Must(volume.MountsUnder(local.Root))(t))+len(Must(volume.MountsUnder(stateDir()))(t)), 0)
	Equal(t, "the cgroups", len(Must(filepath.Glob("/sys/fs/cgroup/*/"+string(local.Cgroup())))(t))+len(Must(filepath.Glob("/sys/fs/cgroup/"+string(local.Cgroup())))(t)), 0)
	Contains(t, "what run says", outcomeOf(t, yurt("run", "true")).stderr, "run `yurt up`")
	Equal(t, "the exit code of status", outcomeOf(t, yurt("status")).code, 1)

	Check(t, up())
	Equal(t, "the keys and addresses", Must(local.Access())(t), access)
	Check(t, client.DeleteSandbox(t.Context(), create(t, api.CreateSandbox{}).ID))
	awaitPool(t, "lasting", func(api.Pool) bool { return true })
	outputOf(t, nomadCLI(t, "job", "stop", "-detach", "-purge", "yurt-pool-lasting"))
	Eventually(t, func() error { return wantWokenAfter(t, sandbox, "stack was stopped") })
	Equal(t, "the metadata", Must(client.Sandbox(t.Context(), sandbox))(t).Metadata["kept"], "yes")
	awaitState(t, paused, api.StateSuspended)
	for _, id := range []string{sandbox, paused} {
		Equal(t, "its memory", sh(t, id, "cat /dev/shm/note"), "kept")
		Check(t, client.DeleteSandbox(t.Context(), id))
	}
	wantOnlyTheWarmPool(t)
}
