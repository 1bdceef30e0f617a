package netns

import (
	"net"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/api/agent"
)

const (
	quicPort        = 443
	portUnreachable = 3
)

// installRules must run on a thread inside the namespace. The rules never change
// and track no connections: policy is the gateway's, and a guest can fill no table.
func installRules() error {
	conn, err := nftables.New()
	if err != nil {
		return err
	}
	install := func(family nftables.TableFamily, chain *nftables.Chain, rules ...[]expr.Any) {
		chain.Table = conn.AddTable(&nftables.Table{Family: family, Name: "yurt"})
		chain.Type, chain.Policy = nftables.ChainTypeFilter, new(nftables.ChainPolicyDrop)
		conn.AddChain(chain)
		for _, rule := range rules {
			conn.AddRule(&nftables.Rule{Table: chain.Table, Chain: chain, Exprs: rule})
		}
	}
	accept := []expr.Any{&expr.Verdict{Kind: expr.VerdictAccept}}
	tcp, udp := protocol(unix.IPPROTO_TCP), protocol(unix.IPPROTO_UDP)

	// This hook comes before IP, and is the last that can see a VLAN tag.
	const etherType, sourceAddress, destinationAddress, sourcePort, destinationPort = 12, 12, 16, 0, 2
	install(nftables.TableFamilyNetdev,
		&nftables.Chain{Name: "source", Device: Tap, Hooknum: nftables.ChainHookIngress, Priority: nftables.ChainPriorityFilter},
		slices.Concat(
			field(expr.PayloadBaseLLHeader, etherType, short(unix.ETH_P_IP)),
			field(expr.PayloadBaseNetworkHeader, sourceAddress, ip(agent.GuestIP)), accept),
	)

	// Diverting does nothing while the gateway holds no socket, so the rule after it refuses.
	divert := []expr.Any{
		&expr.Immediate{Register: 1, Data: ip(gatewayIP)},
		&expr.Immediate{Register: 2, Data: short(gatewayPort)},
		&expr.TProxy{Family: unix.NFPROTO_IPV4, TableFamily: unix.NFPROTO_IPV4, RegAddr: 1, RegPort: 2},
		accept[0],
	}
	unreachable := []expr.Any{&expr.Reject{Type: unix.NFT_REJECT_ICMP_UNREACH, Code: portUnreachable}}
	install(nftables.TableFamilyIPv4,
		&nftables.Chain{Name: "from_guest", Hooknum: nftables.ChainHookPrerouting, Priority: nftables.ChainPriorityMangle},
		slices.Concat(tcp, field(expr.PayloadBaseNetworkHeader, destinationAddress, ip(agent.HostIP)),
			field(expr.PayloadBaseTransportHeader, sourcePort, short(agent.Port)), accept),
		slices.Concat(tcp, divert),
		slices.Concat(tcp, []expr.Any{&expr.Reject{Type: unix.NFT_REJECT_TCP_RST}}),
		// Refused and not dropped, so that a QUIC client falls back to TCP at once.
		slices.Concat(udp, field(expr.PayloadBaseTransportHeader, destinationPort, short(quicPort)), unreachable),
		slices.Concat(udp, divert),
		slices.Concat(udp, unreachable),
	)
	return conn.Flush()
}

func protocol(number byte) []expr.Any {
	return []expr.Any{&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1}, &expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: []byte{number}}}
}

func field(base expr.PayloadBase, offset uint32, value []byte) []expr.Any {
	return []expr.Any{
		&expr.Payload{Base: base, Offset: offset, Len: uint32(len(value)), DestRegister: 1},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: value},
	}
}

func short(n uint16) []byte { return binaryutil.BigEndian.PutUint16(n) }

func ip(text string) []byte { return net.ParseIP(text).To4() }
