package egress

import (
	"fmt"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestQueriesBeyondTheCapWaitTheirTurn(t *testing.T) {
	const queries = 16
	g := newWorld(t, options{}).newGuest(api.Hosts("*")...)
	// With one slot, nearly every query finds it taken.
	g.lookups = make(slots, 1)
	conn := Must(net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))(t)
	defer conn.Close()
	Check(t, conn.SetDeadline(time.Now().Add(Patience)))
	a := association{conn.LocalAddr().(*net.UDPAddr).AddrPort(), netip.AddrPortFrom(netip.MustParseAddrPort(g.address).Addr(), dnsPort)}
	for i := range queries {
		g.startLookup(a, Must(new(dns.Msg).SetQuestion(fmt.Sprint("n", i, ".", originName, "."), dns.TypeA).Pack())(t))
	}
	for range queries {
		Must(conn.Read(make([]byte, dns.MinMsgSize)))(t)
	}
}
