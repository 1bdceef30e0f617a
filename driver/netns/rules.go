package netns

import (
	"net"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/api/agent"
)

// installRules drops everything from the guest except TCP from its own address
// and the agent's port. It must run on a thread inside the namespace.
func installRules() error {
	conn, err := nftables.New()
	if err != nil {
		return err
	}
	table := conn.AddTable(&nftables.Table{Family: nftables.TableFamilyINet, Name: "yurt"})
	chain := conn.AddChain(&nftables.Chain{
		Name:     "from_guest",
		Table:    table,
		Type:     nftables.ChainTypeFilter,
		Hooknum:  nftables.ChainHookPrerouting,
		Priority: nftables.ChainPriorityRaw,
		Policy:   new(nftables.ChainPolicyDrop),
	})
	const sourceAddress, sourcePort = 12, 0
	conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: []expr.Any{
		&expr.Meta{Key: expr.MetaKeyNFPROTO, Register: 1},
		equals(unix.NFPROTO_IPV4),
		&expr.Payload{Base: expr.PayloadBaseNetworkHeader, Offset: sourceAddress, Len: 4, DestRegister: 1},
		equals(net.ParseIP(agent.GuestIP).To4()...),
		&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1},
		equals(unix.IPPROTO_TCP),
		&expr.Payload{Base: expr.PayloadBaseTransportHeader, Offset: sourcePort, Len: 2, DestRegister: 1},
		equals(binaryutil.BigEndian.PutUint16(agent.Port)...),
		&expr.Verdict{Kind: expr.VerdictAccept},
	}})
	return conn.Flush()
}

func equals(value ...byte) expr.Any {
	return &expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: value}
}
