package terraform_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/vishvananda/netns"
	"go.yaml.in/yaml/v3"

	"github.com/yurt-sandbox/yurt/internal/setup"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/terraform/terraformtest"
)

const hubAddress = "10.99.0.1"

var serverAddresses = []string{"10.99.0.10", "10.99.0.11", "10.99.0.12"}

// cloud stands in for AWS: a bridge with no way out, on which are a metadata service and a KMS.
type cloud struct {
	dir      string
	userData *terraformtest.Module
	hub      *machine
	links    int
	// metadata is keyed by the caller's address and then the path.
	metadata sync.Map
}

// A machine is a set of namespaces, all of whose processes end with it.
type machine struct {
	name, address string
	pid           int
	env           []string
	stop          func()
}

func newCloud(t *testing.T) *cloud {
	c := &cloud{dir: t.TempDir(), userData: terraformtest.Init(t, "aws/machine")}
	t.Cleanup(func() {
		for _, log := range Must(filepath.Glob(c.dir + "/*.log"))(t) {
			if text := Must(os.ReadFile(log))(t); t.Failed() {
				t.Logf("%s ends:\n%s", filepath.Base(log), text[max(0, len(text)-1500):])
			}
		}
	})
	c.hub = c.newMachine(t, "hub")
	Must(c.hub.run("ip link add hub type bridge && ip address add " + hubAddress + "/24 dev hub && ip link set hub up"))(t)

	var listener net.Listener
	listening := make(chan error)
	go func() {
		runtime.LockOSThread() // It ends with the goroutine, and so does its stay in the namespace.
		namespace, err := netns.GetFromPid(c.hub.pid)
		if err == nil {
			defer namespace.Close()
			err = netns.Set(namespace)
		}
		if err == nil {
			listener, err = net.Listen("tcp", hubAddress+":80")
		}
		listening <- err
	}()
	Check(t, <-listening)
	server := &http.Server{Handler: c}
	go server.Serve(listener) //nolint:errcheck // It ends at Close.
	t.Cleanup(func() { _ = server.Close() })
	return c
}

func (c *cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	caller, _, _ := net.SplitHostPort(r.RemoteAddr)
	value, known := c.metadata.Load(caller + r.URL.Path)
	switch {
	case r.Header.Get("X-Amz-Target") != "":
		// One answer does for KMS's DescribeKey, Encrypt and Decrypt.
		var request struct{ Plaintext, CiphertextBlob string }
		_ = json.NewDecoder(r.Body).Decode(&request)
		_ = json.NewEncoder(w).Encode(object{"KeyId": "key", "KeyMetadata": object{"KeyId": "key"}, "CiphertextBlob": request.Plaintext, "Plaintext": request.CiphertextBlob})
	case r.Method == http.MethodPut && r.URL.Path == "/latest/api/token":
		fmt.Fprint(w, "session")
	case r.Header.Get("X-aws-ec2-metadata-token") != "session":
		w.WriteHeader(http.StatusUnauthorized)
	case known:
		fmt.Fprint(w, value)
	default:
		http.NotFound(w, r)
	}
}

func (c *cloud) tell(m *machine, path, value string) {
	c.metadata.Store(m.address+"/latest/meta-data/"+path, value)
}

func (c *cloud) newMachine(t *testing.T, name string) *machine {
	testdata := filepath.Join(Root(), "terraform", "testdata")
	path := []string{filepath.Join(testdata, "standins")}
	for _, program := range []string{"nomad", "consul", "vault", "jq", "curl", "openssl", "ip"} {
		path = append(path, filepath.Dir(Must(setup.Find(program))(t)))
	}
	m := &machine{name: name, env: []string{
		"PATH=" + strings.Join(path, ":") + ":/usr/sbin:/usr/bin:/sbin:/bin", "FLEET=" + c.dir, "MACHINE=" + name, "CHECKOUT=" + Root(),
		"VAULT_ADDRESS=" + serverAddresses[1], "HOME=/", "CHECKPOINT_DISABLE=1", "DBUS_SESSION_BUS_ADDRESS=disabled:",
		"AWS_EC2_METADATA_SERVICE_ENDPOINT=http://" + hubAddress, "AWS_KMS_ENDPOINT=http://" + hubAddress,
		"AWS_EC2_METADATA_DISABLED=true", "AWS_ACCESS_KEY_ID=a", "AWS_SECRET_ACCESS_KEY=s",
	}}
	command := exec.Command("unshare", "--net", "--mount", "--pid", "--mount-proc", "--kill-child", filepath.Join(testdata, "machine.sh"))
	command.Env, command.Stderr = m.env, os.Stderr
	output := Must(command.StdoutPipe())(t)
	m.stop = serve(t, command)
	m.pid = command.Process.Pid
	Must(bufio.NewReader(output).ReadString('\n'))(t)
	return m
}

// within goes before a command that is to have only the machine's network.
func (m *machine) within() []string {
	return []string{"nsenter", "--target", fmt.Sprint(m.pid), "--net"}
}

// run gives the script its arguments as $1 and on.
func (m *machine) run(script string, args ...string) (string, error) {
	line := slices.Concat(m.within(), []string{"--mount", fmt.Sprintf("--pid=/proc/%d/ns/pid_for_children", m.pid), "bash", "-euo", "pipefail", "-c", script, "bash"}, args)
	var problems strings.Builder
	command := exec.Command(line[0], line[1:]...)
	command.Env, command.Stderr = m.env, &problems
	output, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%s on %s: %w: %s%s", script, m.name, err, output, &problems)
	}
	return strings.TrimSpace(string(output)), err
}

// launch does with the machine's user data what cloud-init would, after running prepare.
func (c *cloud) launch(t *testing.T, name, address string, variables object, prepare string) *machine {
	m := c.newMachine(t, name)
	m.address = address
	c.links++
	// Not in the hub's PID namespace, where the machine has no number.
	link := fmt.Sprintf("ip link add port%d type veth peer name eth0 netns %d && ip link set port%[1]d master hub up", c.links, m.pid)
	plug := exec.Command("nsenter", append(c.hub.within()[1:], "sh", "-c", link)...)
	plug.Env = m.env
	Check(t, plug.Run())
	Must(m.run(`ip address add "$1/24" dev eth0; ip link set eth0 up; ip route add default via "$2"; `+prepare, address, hubAddress))(t)
	c.tell(m, "local-ipv4", address)
	c.tell(m, "instance-id", name)
	c.tell(m, "autoscaling/target-lifecycle-state", "InService")

	variables["fleet"] = object{"region": "eu-west-1", "servers": serverAddresses, "vault_host": "vault.test", "client_secret": "clients"}
	c.userData.Apply(t, variables)
	var config struct {
		Files  []struct{ Path, Content, Permissions string } `yaml:"write_files"`
		Runcmd [][]string
	}
	Check(t, yaml.Unmarshal([]byte(Must(c.userData.Run("output", "-raw", "cloud_config"))(t)), &config))
	for _, file := range config.Files {
		Must(m.run(`mkdir -p "${1%/*}"; printf %s "$2" >"$1"; chmod "$3" "$1"`, file.Path, file.Content, file.Permissions))(t)
	}
	for _, command := range config.Runcmd {
		Must(m.run(`"$@"`, command...))(t)
	}
	return m
}

func (c *cloud) read(name string) (string, error) {
	text, err := os.ReadFile(filepath.Join(c.dir, name))
	return string(text), err
}
