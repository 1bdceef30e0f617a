package upstream

import (
	"errors"
	"fmt"
	"net/netip"
	"runtime"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/internal/policy"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// TestCheck sends no packet, and does not ask the kernel about any address.
func TestCheck(t *testing.T) {
	const shut, unopened, service = "no policy can allow", "has not opened", "own services"
	for _, c := range []struct{ opened, allowed, refused, reason string }{
		{"", "203.0.113.7:443 203.0.113.7:4646 [2001:db8::1]:443 [64:ff9b::203.0.113.7]:443",
			"10.0.0.1:443 127.0.0.1:80 100.64.0.1:80 [::1]:80 [fd00::1]:80 [::ffff:10.0.0.1]:80 192.0.2.1:80 [::ffff:192.0.2.1]:80", unopened},
		{"10.1.0.0/16", "10.1.0.0:1 10.1.255.255:22 [::ffff:10.1.0.1]:22", "10.0.255.255:22 10.2.0.0:22", unopened},
		{"10.1.0.0/16:5432", "10.1.0.1:5432", "10.1.0.1:5433", unopened},
		{"10.1.0.0/16@acme/web 10.2.0.0/16@acme/ci 10.3.0.0/16@other/web", "10.1.0.1:80", "10.2.0.1:80 10.3.0.1:80", unopened},
		{"192.0.2.1 127.0.0.0/8 10.0.0.0/8", "192.0.2.1:80 127.0.0.1:80 10.0.0.1:4646", "192.0.2.1:4646 127.0.0.2:4646 [::ffff:127.0.0.1]:4646", service},
		{"0.0.0.0/0 ::/0", "10.0.0.1:80 100.100.100.199:80 [fd00::1]:80",
			`169.254.169.254:80 [::ffff:169.254.169.254]:80 [64:ff9b::169.254.169.254]:80 [2002:a9fe:a9fe::]:80 [64:ff9b::10.0.0.1]:80
			100.100.100.200:80 168.63.129.16:80 [fd00:ec2::254]:80 [fe80::1]:80 [fd00::1%lo]:80 224.0.0.1:80 0.0.0.0:80 [::]:80`, shut},
	} {
		n := Must(New(Settings{AllowPrivate: strings.Fields(c.opened), OwnPorts: []uint16{4646}}))(t)
		n.isOwn = func(a netip.Addr) bool { return a.IsLoopback() || a.String() == "192.0.2.1" }
		for text := range strings.FieldsSeq(c.allowed) {
			to := netip.MustParseAddrPort(text)
			Equal(t, c.opened+" for "+text, n.Check(Caller{Project: "acme/web", Named: true}, to), nil)
			// Only what needs no opening is within "*".
			Equal(t, c.opened+` and "*" for `+text, n.Check(Caller{Project: "acme/web"}, to) == nil, c.opened == "")
		}
		for text := range strings.FieldsSeq(c.refused) {
			Contains(t, c.opened+" for "+text, fmt.Sprint(n.Check(Caller{Project: "acme/web", Named: true}, netip.MustParseAddrPort(text))), c.reason)
		}
	}
}

func TestIsLocalFollowsTheKernel(t *testing.T) {
	// The thread is never unlocked, so it ends with the test, and its namespace too.
	runtime.LockOSThread()
	err := unix.Unshare(unix.CLONE_NEWNET)
	if errors.Is(err, unix.EPERM) {
		t.Skip("making a network namespace needs root")
	}
	Check(t, err)
	want := func(local bool, addresses ...string) {
		t.Helper()
		for _, address := range addresses {
			Equal(t, address+" being local", isLocal(netip.MustParseAddr(address)), local)
		}
	}
	Check(t, netlink.LinkAdd(&netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: "near"}, PeerName: "far"}))
	for _, name := range []string{"lo", "near", "far"} {
		Check(t, netlink.LinkSetUp(Must(netlink.LinkByName(name))(t)))
	}
	want(true, "127.0.0.1", "127.9.9.9", "::1")
	want(false, "192.0.2.1", "2001:db8::1")
	Check(t, netlink.AddrAdd(Must(netlink.LinkByName("near"))(t), Must(netlink.ParseAddr("192.0.2.1/24"))(t)))
	want(true, "192.0.2.1", "192.0.2.255", "64:ff9b::192.0.2.1", "2002:c000:201::1")
	want(false, "192.0.2.2", "64:ff9b::192.0.2.2", "203.0.113.7")
}

var openings = map[string]string{
	"10.0.0.0/8": "10.0.0.0/8 0 ", " 10.0.0.1:443 ": "10.0.0.1/32 443 ", "[fd00::1]:22@a/b": "fd00::1/128 22 a/b",
	"10.0.0.0/8:443 @ Acme Inc/web ": "10.0.0.0/8 443 Acme Inc/web", "0.0.0.0/0": "0.0.0.0/0 0 ",
}

var badOpenings = map[string]string{
	"": "characters", "*": "not an address range", "db.test": "not an address range", "10.0.0.1/8@a/b": "write 10.0.0.0/8",
	"169.254.0.0/16": "cannot be opened", "fe80::/10": "cannot be opened", "100.100.100.200": "cannot be opened",
	"10.0.0.0/8@": "ORGANISATION/PROJECT", "10.0.0.0/8@web": "ORGANISATION/PROJECT", "10.0.0.0/8@acme/": "ORGANISATION/PROJECT",
	"10.0.0.0/8@/web": "ORGANISATION/PROJECT", "10.0.0.0/8@a/b:443": "after any port",
}

func TestParseOpening(t *testing.T) {
	for text, want := range openings {
		o := Must(parseOpening(text))(t)
		Equal(t, text, fmt.Sprintf("%s %d %s", o.addresses, o.port, o.project), want)
	}
	for text, advice := range badOpenings {
		_, err := parseOpening(text)
		Contains(t, "the refusal of "+text, fmt.Sprint(err), advice)
	}
}

func FuzzParseOpening(f *testing.F) {
	for _, texts := range []map[string]string{openings, badOpenings} {
		for text := range texts {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		o, err := parseOpening(text)
		if err != nil {
			return
		}
		Equal(t, "being for one project", o.project != "", strings.Contains(text, "@"))
		standard := o.addresses.String()
		if o.port != 0 {
			standard += fmt.Sprint(":", o.port)
		}
		if o.project != "" {
			standard += "@" + o.project
		}
		Equal(t, "the opening "+standard, Must(parseOpening(standard))(t), o)

		n := &Network{openings: []opening{o}, isOwn: func(netip.Addr) bool { return true }}
		first := netip.AddrPortFrom(o.addresses.Addr(), o.port)
		Equal(t, "reaching its first address", n.Check(Caller{o.project, true}, first) == nil, policy.Classify(first.Addr()) != policy.Forbidden)
		Equal(t, `"*" reaching it`, n.Check(Caller{o.project, false}, first) == nil, false)
		if o.project != "" {
			Equal(t, "another project reaching it", n.Check(Caller{o.project + "2", true}, first) == nil, false)
		}
	})
}
