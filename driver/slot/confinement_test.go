package slot

import (
	"debug/elf"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/driver/cgroup"
	"github.com/yurt-sandbox/yurt/driver/netns"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestConfinement(t *testing.T) {
	m := open(t, cloneGolden(t))
	s, neighbour := startClaimed(t, m, "confined"), startWarm(t, m)
	process := fmt.Sprintf("/proc/%d", s.machine().ID().PID)
	read := func(path string) string { return strings.TrimSpace(string(Must(os.ReadFile(path))(t))) }

	t.Run("has its own unprivileged user", func(t *testing.T) {
		ids := strings.TrimSpace(strings.Repeat(strconv.Itoa(s.UID)+" ", 4))
		for field, want := range map[string]string{
			"Uid": ids, "Gid": ids, "CapEff": "0000000000000000", "CapPrm": "0000000000000000", "NoNewPrivs": "1", "Groups": "",
		} {
			Equal(t, field, Status(process, field), want)
		}
		if s.UID < testFirstUID || s.UID == neighbour.UID {
			t.Errorf("the slots have the uids %d and %d", s.UID, neighbour.UID)
		}
		Equal(t, "the environment", read(process+"/environ"), "")
	})

	t.Run("has its own namespaces", func(t *testing.T) {
		for _, kind := range []string{"net", "mnt", "pid", "ipc", "uts"} {
			own := Must(os.Readlink(process + "/ns/" + kind))(t)
			for _, other := range []string{"/proc/self", fmt.Sprintf("/proc/%d", neighbour.machine().ID().PID)} {
				if own == Must(os.Readlink(other+"/ns/"+kind))(t) {
					t.Errorf("it shares its %s namespace with %s", kind, other)
				}
			}
		}
	})

	t.Run("sees only its jail", func(t *testing.T) {
		Must(os.Stat(process + "/root/disk"))(t)
		for _, path := range []string{"/etc", "/proc", "/home", string(m.config.DataDir)} {
			if _, err := os.Stat(process + "/root" + path); err == nil {
				t.Errorf("it can see %s", path)
			}
		}
	})

	t.Run("is under seccomp", func(t *testing.T) {
		arguments := strings.Split(read(process+"/cmdline"), "\x00")
		if slices.ContainsFunc(arguments, func(argument string) bool { return strings.Contains(argument, "seccomp") }) {
			t.Errorf("its built-in filter is overridden: %q", arguments)
		}
		if Hypervisor() == task.Firecracker && builtForGlibc(t, m.config.Firecracker) {
			t.Log("NOT CHECKED: this Firecracker was built for glibc, so its own filter is empty; only a release build has one")
			return
		}
		Equal(t, "the seccomp mode", Status(process, "Seccomp"), "2")
	})

	t.Run("is in a limited cgroup", func(t *testing.T) {
		memory := strconv.Itoa((testShape.Resources.MemoryMB + 64 + m.hypervisor.HeadroomMB()) << 20)
		limits := map[string]string{"memory/%s/memory.limit_in_bytes": memory, "cpu/%s/cpu.cfs_quota_us": "150000", "pids/%s/pids.max": "129"}
		if cgroup.Version() == 2 {
			limits = map[string]string{"%s/memory.max": memory, "%s/cpu.max": "150000 100000", "%s/pids.max": "129"}
		}
		for pattern, want := range limits {
			path := filepath.Join("/sys/fs/cgroup", fmt.Sprintf(pattern, s.Cgroup()))
			Equal(t, path, read(path), want)
			// KVM adds a kernel thread of its own, and those have no command line.
			members := slices.DeleteFunc(strings.Fields(read(filepath.Join(filepath.Dir(path), "cgroup.procs"))), func(pid string) bool {
				return read("/proc/"+pid+"/cmdline") == ""
			})
			Equal(t, "the members", strings.Join(members, " "), strconv.Itoa(s.machine().ID().PID))
		}
		if usage := s.Cgroup().Usage(); usage.CPU <= 0 || usage.MemoryBytes == 0 || usage.AnonymousBytes == 0 {
			t.Errorf("the usage is %+v", usage)
		}
	})

	namespace := Must(netns.OfProcess(s.machine().ID().PID))(t)
	defer namespace.Close()

	t.Run("has no uplink", func(t *testing.T) {
		var links []netlink.Link
		var routes []netlink.Route
		Check(t, namespace.Do(func() (err error) {
			if links, err = netlink.LinkList(); err == nil {
				routes, err = netlink.RouteList(nil, netlink.FAMILY_ALL)
			}
			return err
		}))
		for _, link := range links {
			if link.Attrs().Flags&(net.FlagUp|net.FlagLoopback) == net.FlagUp && link.Attrs().Name != netns.Tap {
				t.Errorf("the link %s is up", link.Attrs().Name)
			}
		}
		// The other route makes every address the namespace's own, and so leads nowhere.
		routes = slices.DeleteFunc(routes, func(route netlink.Route) bool { return route.Type == unix.RTN_LOCAL })
		if len(routes) != 1 || !routes[0].Dst.Contains(net.ParseIP(agent.GuestIP)) || routes[0].Gw != nil {
			t.Errorf("the routes are %v", routes)
		}
		Contains(t, "a connection with no gateway", sh(t, s, "(: >/dev/tcp/203.0.113.1/443) 2>&1 || true"), "Connection refused")
	})

	t.Run("cannot add to the host's neighbour table", func(t *testing.T) {
		// The probe is broadcast with a made-up sender, which the kernel would remember.
		Check(t, namespace.Do(func() error { return os.WriteFile("/proc/sys/net/ipv4/conf/"+netns.Tap+"/rp_filter", []byte("0"), 0) }))
		sh(t, s, `python3 -ISc "import _socket as s; p = s.socket(s.AF_PACKET, s.SOCK_RAW); p.bind(('eth0', 0))
p.send(bytes.fromhex('ffffffffffff 020000000007 0806 0001 0800 06 04 0001 020000000007 c6336407 000000000000') + s.inet_aton('`+agent.HostIP+`'))"`)
		var neighbours []netlink.Neigh
		Check(t, namespace.Do(func() (err error) { neighbours, err = netlink.NeighList(0, netlink.FAMILY_V4); return err }))
		if len(neighbours) != 1 {
			t.Errorf("the neighbours are %v", neighbours)
		}
	})

	t.Run("cannot forge its source", func(t *testing.T) {
		// The kernel would drop these too, as its own addresses. This leaves nftables alone to.
		Check(t, namespace.Do(func() error {
			return errors.Join(os.WriteFile("/proc/sys/net/ipv4/conf/all/accept_local", []byte("1"), 0), os.WriteFile("/proc/sys/net/ipv4/conf/all/rp_filter", []byte("0"), 0))
		}))
		tap := Must(namespace.Listen())(t)
		defer tap.Close()
		sh(t, s, `ip addr add 198.51.100.7 dev eth0; ip route add 203.0.113.7 via `+agent.HostIP+` src 198.51.100.7
echo forged >/dev/udp/203.0.113.7/9; echo honest >/dev/udp/203.0.113.8/9`)
		datagram := make([]byte, 100)
		Check(t, tap.UDP.SetReadDeadline(time.Now().Add(Patience)))
		Equal(t, "the first datagram to arrive", string(datagram[:Must(tap.UDP.Read(datagram))(t)]), "honest\n")
	})

	t.Run("cannot reach a socket in its namespace", func(t *testing.T) {
		var socket net.PacketConn
		Check(t, namespace.Do(func() (err error) { socket, err = net.ListenPacket("udp4", agent.HostIP+":9999"); return err }))
		defer socket.Close()
		sent := func() int { return Must(strconv.Atoi(sh(t, s, "cat /sys/class/net/eth0/statistics/tx_bytes")))(t) }
		before := sent()
		sh(t, s, "printf %01400d 0 > /tmp/packet; for i in {1..20}; do cat /tmp/packet > /dev/udp/"+agent.HostIP+"/9999; done")
		// The answer came down the same wire afterwards, so the packets have arrived.
		if after := sent(); after-before < 20*1400 {
			t.Fatalf("the guest sent only %d bytes", after-before)
		}
		Check(t, socket.SetReadDeadline(time.Now().Add(100*time.Millisecond)))
		if n, _, err := socket.ReadFrom(make([]byte, 2000)); err == nil {
			t.Errorf("a packet of %d bytes got through", n)
		}
	})
}

// builtForGlibc looks for a note that glibc's start-up code adds and musl's does not.
func builtForGlibc(t *testing.T, path string) bool {
	t.Helper()
	program := Must(elf.Open(path))(t)
	defer program.Close()
	return program.Section(".note.ABI-tag") != nil
}
