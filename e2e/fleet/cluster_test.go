// Package fleet_test runs two hosts and two control planes, each a machine in namespaces of its
// own, on what terraform/platform makes and from the files in jobs/.
package fleet_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	nomad "github.com/hashicorp/nomad/api"
	vault "github.com/hashicorp/vault/api"
	"github.com/miekg/dns"
	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/driver/cgroup"
	"github.com/yurt-sandbox/yurt/driver/slot"
	"github.com/yurt-sandbox/yurt/e2e/testnet"
	"github.com/yurt-sandbox/yurt/host/archive/bucket"
	"github.com/yurt-sandbox/yurt/host/archive/bucket/buckettest"
	"github.com/yurt-sandbox/yurt/internal/hostfiles"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/internal/volume"
)

const (
	switchIP = "10.99.0.1"
	// The accounts that the package makes.
	accounts = "yurt-host:x:899999001:899999001::/:\nyurt-gateway:x:899999002:899999002::/:\nyurt-control:x:899999003:899999003::/:\n"
	// hostMemoryMB leaves room for six slots beside the services.
	hostMemoryMB = 1024 + 2*256 + 6*(128+64) + 100
)

func TestMain(m *testing.M) {
	if err := errors.Join(Require(), testnet.Isolate()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(m.Run())
}

type cluster struct {
	top   string
	world *testnet.Net
	s3    bucket.S3Config
	// downloads serves the folder of the next release.
	downloads         string
	servers, database *machine
	controls, hosts   []*machine

	nomad     *nomad.Client
	vault     *vault.Client
	vaultKeys *vault.InitResponse
	// deployer has the least that the jobs are said to need.
	deployer string
	*api.Client
}

func startCluster(t *testing.T) *cluster {
	c := &cluster{top: Must(TempDir("yurt-fleet"))(t), world: Must(testnet.Start())(t)}
	disks := filepath.Join(c.top, "disks")
	t.Cleanup(func() {
		mounts, err := volume.MountsUnder(c.top)
		for _, point := range slices.Backward(slices.Sorted(slices.Values(mounts))) {
			err = errors.Join(err, volume.Unmount(point))
		}
		Check(t, errors.Join(err, c.cgroup().Remove(), os.RemoveAll(c.top)))
	})
	Check(t, errors.Join(os.Chmod(c.top, 0o755), volume.Ensure(t.Context(), disks, 64<<10)))
	image := slot.DataDir(filepath.Join(disks, "image"))
	Check(t, hostfiles.Install(t.Context(), image.Boot(), image.Templates(), filepath.Join(BinDir(), "yurt-guest"), t.Output()))
	c.overlay(t, "/etc", map[string]string{"passwd": string(Must(os.ReadFile("/etc/passwd"))(t)) + accounts, "resolv.conf": "nameserver " + testnet.HostOwn + "\n"})
	c.overlay(t, "/usr/lib", map[string]string{"yurt/.keep": ""})
	c.startNetwork(t)

	var machines []*machine
	for i, name := range []string{"servers", "database", "control-1", "control-2", "host-1", "host-2"} {
		machines = append(machines, newMachine(t, c.top, name, i+2))
	}
	t.Cleanup(func() {
		for _, m := range machines {
			if t.Failed() {
				m.printLogs()
			}
		}
	})
	c.servers, c.database, c.controls, c.hosts = machines[0], machines[1], machines[2:4], machines[4:]
	c.servers.boot(t)
	c.database.boot(t)
	c.startConsul(t, c.servers)
	c.startVault(t)
	c.startNomadServer(t)
	c.startPostgres(t)
	awaitConsul(t)
	for _, m := range machines[2:] {
		c.install(t, m)
		c.join(t, m)
	}
	return c
}

func (c *cluster) cgroup() cgroup.Group { return cgroup.Group(filepath.Base(c.top)) }

// overlay shows this process and its machines more files than the real directory has.
func (c *cluster) overlay(t *testing.T, dir string, files map[string]string) {
	layer := filepath.Join(c.top, "layers", dir)
	for name, text := range files {
		Check(t, errors.Join(os.MkdirAll(filepath.Dir(filepath.Join(layer, name)), 0o755), os.WriteFile(filepath.Join(layer, name), []byte(text), 0o644)))
	}
	Check(t, unix.Mount("overlay", dir, "overlay", unix.MS_RDONLY, "lowerdir="+layer+":"+dir))
	t.Cleanup(func() { Check(t, unix.Unmount(dir, unix.MNT_DETACH)) })
}

// startNetwork makes this process's namespace the switch, the router, the resolver and the store.
func (c *cluster) startNetwork(t *testing.T) {
	ip(t, exec.Command("ip"), "link add switch address 02:00:00:00:00:01 up type bridge\naddr add "+switchIP+"/24 dev switch")
	Check(t, os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0))
	c.world.Point("vault.test", serversIP)
	socket := Must(net.ListenPacket("udp", testnet.HostOwn+":53"))(t)
	go func() { _ = (&dns.Server{PacketConn: socket, Handler: c.world.Resolver}).ActivateAndServe() }()
	c.s3 = buckettest.StartSeaweed(t).Config
	store := httputil.NewSingleHostReverseProxy(Must(url.Parse(c.s3.Endpoint))(t))
	store.ErrorLog = log.New(io.Discard, "", 0)
	c.s3.Endpoint, c.downloads = serve(t, store), serve(t, http.FileServer(http.Dir(filepath.Join(c.top, "next"))))
}

// serve returns a URL that the machines can reach.
func serve(t *testing.T, handler http.Handler) string {
	listener := Must(net.Listen("tcp", switchIP+":0"))(t)
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return "http://" + listener.Addr().String()
}

func (c *cluster) trust() *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(c.world.Root)
	return &tls.Config{RootCAs: roots}
}

func (c *cluster) isHost(m *machine) bool { return slices.Contains(c.hosts, m) }

// install gives a machine that is off what the host image would, on an empty disk.
func (c *cluster) install(t *testing.T, m *machine) {
	vms, disk := m.path("yurt", "vms"), filepath.Join(c.top, "disks", m.name)
	Check(t, errors.Join(volume.Unmount(vms), os.RemoveAll(m.path()), os.RemoveAll(disk), os.MkdirAll(vms, 0o755), os.Mkdir(m.path("plugins"), 0o755)))
	outputOf(t, exec.Command("cp", filepath.Join(BinDir(), "yurt"), filepath.Join(m.dir, "programs")))
	if c.isHost(m) {
		outputOf(t, exec.Command("cp", filepath.Join(BinDir(), "nomad-driver-yurt"), m.path("plugins")))
		outputOf(t, exec.Command("cp", "-a", "--reflink", filepath.Join(c.top, "disks", "image"), disk))
		outputOf(t, exec.Command("install", "-d", "-m", "700", "-o", "yurt-gateway", m.path("yurt-gateway")))
		Check(t, unix.Mount(disk, vms, "", unix.MS_BIND, ""))
	}
}

func (c *cluster) join(t *testing.T, m *machine) {
	m.boot(t)
	c.startConsul(t, m)
	c.startNomadClient(t, m)
}

func shipped(t *testing.T, name string) string {
	return string(Must(os.ReadFile(filepath.Join(Root(), "jobs", name)))(t))
}

func (c *cluster) startNomadClient(t *testing.T, m *machine) {
	pool := controlPool
	m.write(t, "nomad.d/dedicated.hcl", shipped(t, "nomad/dedicated.hcl"))
	if c.isHost(m) {
		pool = hostPool
		// The hosts share one kernel, and so its cgroups and its users.
		m.write(t, "nomad.d/client.hcl", strings.Replace(shipped(t, "nomad/client.hcl"), `hypervisor  = "firecracker"`,
			fmt.Sprintf("hypervisor = %q\ncgroup = %q\nfirst_uid = %d", Hypervisor(), c.cgroup().Child(m.name), 905_000_000+10_000*m.number), 1))
	}
	m.write(t, "nomad.d/own.hcl", nomadAgent(m)+fmt.Sprintf(`
		plugin_dir = "/var/lib/plugins"
		client {
			enabled = true
			servers = [%q]
			node_pool = %q
			network_interface = "cluster"
			memory_total_mb = %d
			gc_disk_usage_threshold = 99
			gc_inode_usage_threshold = 99
		}`, serversIP, pool, hostMemoryMB))
	m.start(t, "nomad", program(t, "nomad"), "agent", "-config", "/var/lib/nomad.d")
}
