// Package stack runs all of Yurt on one machine, out of one state directory.
package stack

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/driver/cgroup"
	"github.com/yurt-sandbox/yurt/driver/slot"
	"github.com/yurt-sandbox/yurt/internal/atomicfile"
	"github.com/yurt-sandbox/yurt/internal/supervisor"
)

// DefaultDir is the state directory unless another is asked for.
const DefaultDir = "/var/lib/yurt"

const (
	formatVersion = 1
	settingsFile  = "stack.json"
	// hostName is the one host's name in Nomad, in Consul and in certificates.
	hostName = "local"
)

// ErrNoStack means that `yurt up` has never run in a directory.
var ErrNoStack = errors.New("there is no local stack")

// The services, in the order that they start.
const (
	Postgres    = "postgres"
	Consul      = "consul"
	Vault       = "vault"
	NomadServer = "nomad-server"
	NomadClient = "nomad-client"
	Gateway     = "gateway"
	Host        = "host"
	Control     = "control"
	// Supervisor restarts the others. Driver is started by the Nomad client, except in direct mode.
	Supervisor = "supervisor"
	Driver     = "driver"
)

func (s *Stack) services() []string {
	if s.Direct {
		return []string{Postgres, Vault, Driver, Gateway, Host, Control}
	}
	return []string{Postgres, Consul, Vault, NomadServer, NomadClient, Gateway, Host, Control}
}

// settings may be read by anyone. The first three are fixed by the first `up`.
type settings struct {
	Version int `json:"version"`
	// Block picks the stack's ports and user ids.
	Block int `json:"block"`
	// Root is the path by which the services reach the state directory.
	Root          string            `json:"root"`
	Owner         int               `json:"owner"`
	Hypervisor    string            `json:"hypervisor"`
	Retention     map[string]string `json:"retention,omitempty"`
	PreviewURL    string            `json:"preview_url,omitempty"`
	NoInterpreter bool              `json:"no_interpreter,omitempty"`
	directSettings
}

// Stack is one state directory.
type Stack struct {
	Dir string
	settings
}

// Open reads a stack's settings. It needs no root.
func Open(dir string) (*Stack, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	s := &Stack{Dir: dir}
	switch err := atomicfile.ReadJSON(filepath.Join(dir, settingsFile), &s.settings); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%w in %s; start one with `yurt up`", ErrNoStack, dir)
	case err != nil:
		return nil, err
	case s.Version != formatVersion:
		return nil, fmt.Errorf("the stack in %s has format %d, and this yurt reads %d", dir, s.Version, formatVersion)
	}
	var stat unix.Stat_t
	if err := unix.Stat(dir, &stat); err != nil || stat.Uid != 0 || stat.Mode&0o022 != 0 {
		return nil, fmt.Errorf("%s must belong to root and be writable by nobody else, since root runs what is in it", dir)
	}
	// A copy's settings lead to the original's VMs and mounts.
	if s.Root != s.Dir && !s.aliased() {
		return nil, fmt.Errorf("the stack in %s is a copy or has been moved, and can be used only at the path where it was made", dir)
	}
	return s, nil
}

// path is for this process. shared is for the services, which may not be able to
// enter the state directory's parents.
func (s *Stack) path(parts ...string) string { return filepath.Join(s.Dir, filepath.Join(parts...)) }

func (s *Stack) shared(parts ...string) string { return filepath.Join(s.Root, filepath.Join(parts...)) }

func (s *Stack) dirs() supervisor.Dirs {
	return supervisor.Dirs{Run: s.path("run"), Logs: s.path("logs"), LogOwner: s.Owner}
}

// VMs is the driver's data directory.
func (s *Stack) VMs() slot.DataDir { return slot.DataDir(s.shared("vms")) }

// Cgroup holds the stack's VMs. It is named after Root, the only path that the supervisor knows.
func (s *Stack) Cgroup() cgroup.Group { return cgroup.Group("yurt-" + shortHash(s.Root)) }

func shortHash(text string) string { return fmt.Sprintf("%.4x", sha256.Sum256([]byte(text))) }

// Each stack has a block of ports below Nomad's dynamic range and clear of every
// HashiCorp default, and a block of user ids that no account has.
const (
	firstPort     = 12000
	portsPerBlock = 16
	blocks        = 480
	firstUID      = 910_000_000
	uidsPerBlock  = 10_000
)

type port int

const (
	portAPI port = iota
	portHost
	portGateway
	portNomad
	portNomadRPC
	portNomadSerf
	portNomadClient
	portConsul
	portConsulRPC
	portConsulSerf
	portVault
	portControlMetrics
	portHostMetrics
	portGatewayMetrics
	portCount
)

var portOwners = [portCount]string{Control, Host, Gateway, NomadServer, NomadServer, NomadServer, NomadClient, Consul, Consul, Consul, Vault, Control, Host, Gateway}

func (s *Stack) port(p port) int { return firstPort + s.Block*portsPerBlock + int(p) }

func (s *Stack) address(p port) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(s.port(p))) }

func (s *Stack) url(p port) string { return "http://" + s.address(p) }

// FirstUID starts the user ids of the stack's VMs. Its services' come after them.
func (s *Stack) FirstUID() int { return firstUID + s.Block*uidsPerBlock }

func (s *Stack) uid(service string) int {
	// Files belong to these ids, so the numbers must never change.
	return s.FirstUID() + slot.UIDCount + map[string]int{Consul: 1, Vault: 2, NomadServer: 3, Gateway: 4, Host: 5, Control: 6}[service]
}

// busyPort names a port that something other than its own service holds.
func (s *Stack) busyPort() error {
	for p, owner := range portOwners {
		if _, alive := s.dirs().Lookup(owner); alive || !slices.Contains(s.services(), owner) {
			continue
		}
		listener, err := net.Listen("tcp", s.address(port(p)))
		if err != nil {
			return fmt.Errorf("%s needs %s, which is taken; stop whatever listens there", owner, s.address(port(p)))
		}
		_ = listener.Close()
	}
	return nil
}

func requireRoot() error {
	if os.Geteuid() != 0 {
		return errors.New("this needs root")
	}
	return nil
}
