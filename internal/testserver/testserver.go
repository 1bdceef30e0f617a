// Package testserver starts one real server for a test that needs no whole stack.
package testserver

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"
	"github.com/jackc/pgx/v5"

	"github.com/yurt-sandbox/yurt/internal/setup"
	. "github.com/yurt-sandbox/yurt/internal/testenv" //nolint:revive // This is test code.
	"github.com/yurt-sandbox/yurt/internal/thread"
)

// Server is a process that ends with its test.
type Server struct {
	URL  string
	PID  int
	Stop func()
}

// Start runs a command that serves at url, and ends it with signal.
func Start(t testing.TB, command *exec.Cmd, url string, signal syscall.Signal) Server {
	t.Helper()
	// A test that times out runs no cleanup.
	command.SysProcAttr = cmp.Or(command.SysProcAttr, &syscall.SysProcAttr{})
	command.SysProcAttr.Pdeathsig = signal
	Check(t, thread.Lasting(command.Start))
	stop := sync.OnceFunc(func() {
		_ = command.Process.Signal(signal)
		_ = command.Wait()
	})
	t.Cleanup(stop)
	return Server{URL: url, PID: command.Process.Pid, Stop: stop}
}

// FreePorts finds some on loopback.
func FreePorts(t testing.TB, count int) (ports []int) {
	t.Helper()
	for range count {
		listener := Must(net.Listen("tcp", "127.0.0.1:0"))(t)
		defer listener.Close()
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
	}
	return ports
}

// Postgres starts a server with an empty database, and with these arguments too.
func Postgres(t testing.TB, args ...string) Server {
	t.Helper()
	const nobody = 65534
	dir := Must(os.MkdirTemp("", "pg"))(t)
	t.Cleanup(func() { Check(t, os.RemoveAll(dir)) })
	command := func(program string, args ...string) *exec.Cmd {
		c := exec.Command(Must(setup.Find(program))(t), append(args, "-D", filepath.Join(dir, "data"))...)
		c.Dir, c.Env = dir, []string{"LC_ALL=C"}
		if os.Geteuid() == 0 {
			Check(t, os.Chown(dir, nobody, nobody))
			c.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		}
		return c
	}
	if output, err := command("initdb", "-U", "postgres", "-E", "UTF8", "--no-sync").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	url := fmt.Sprintf("postgres://postgres@/postgres?host=%s&port=5432", dir)
	server := Start(t, command("postgres", append(args, "-k", dir, "-c", "listen_addresses=")...), url, syscall.SIGINT)
	Eventually(t, func() error {
		conn, err := pgx.Connect(t.Context(), url)
		if err == nil {
			err = conn.Close(context.Background())
		}
		return err
	})
	return server
}

type object = map[string]any

func agent(t testing.TB, program, flag string, port int, config object) Server {
	t.Helper()
	dir := t.TempDir()
	config["data_dir"], config["bind_addr"], config["disable_update_check"] = filepath.Join(dir, "data"), "127.0.0.1", true
	path := filepath.Join(dir, "agent.json")
	Check(t, os.WriteFile(path, Must(json.Marshal(config))(t), 0o600))
	return Start(t, exec.Command(Must(setup.Find(program))(t), "agent", flag, path), fmt.Sprint("http://127.0.0.1:", port), syscall.SIGKILL)
}

// Consul starts a cluster of one server.
func Consul(t testing.TB) (Server, *consul.Client) {
	t.Helper()
	ports := FreePorts(t, 3)
	server := agent(t, "consul", "-config-file", ports[0], object{
		"server": true, "bootstrap": true, "performance": object{"raft_multiplier": 1},
		"ports": object{"http": ports[0], "server": ports[1], "serf_lan": ports[2], "serf_wan": -1, "dns": -1},
	})
	client := Must(consul.NewClient(&consul.Config{Address: server.URL}))(t)
	Eventually(t, func() error {
		_, _, err := client.Catalog().Nodes(nil)
		return err
	})
	return server, client
}

// Nomad starts a server with no client, so its jobs stay pending.
func Nomad(t testing.TB, streamsEvents bool) *nomad.Client {
	t.Helper()
	ports := FreePorts(t, 3)
	server := agent(t, "nomad", "-config", ports[0], object{
		"server":    object{"enabled": true, "bootstrap_expect": 1, "enable_event_broker": streamsEvents},
		"ports":     object{"http": ports[0], "rpc": ports[1], "serf": ports[2]},
		"advertise": object{"http": "127.0.0.1", "rpc": "127.0.0.1", "serf": "127.0.0.1"},
		// It would look for a Consul on this machine.
		"consul": object{"auto_advertise": false, "server_auto_join": false, "client_auto_join": false},
	})
	client := Must(nomad.NewClient(&nomad.Config{Address: server.URL}))(t)
	Eventually(t, func() error {
		leader, err := client.Status().Leader()
		if err == nil && leader == "" {
			err = errors.New("Nomad has no leader")
		}
		return err
	})
	return client
}
