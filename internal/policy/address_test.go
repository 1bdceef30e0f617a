package policy

import (
	"net/netip"
	"strings"
	"testing"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestClassify(t *testing.T) {
	for want, addresses := range map[Class]string{
		Forbidden: `0.0.0.0 0.255.255.255 169.254.0.0 169.254.169.254 169.254.255.255 192.0.0.0 192.0.0.192 192.88.99.1
			224.0.0.0 239.255.255.255 240.0.0.0 255.255.255.255 100.100.100.200 168.63.129.16
			:: fe80::1 fe80::1%eth0 2001:db8::1%eth0 fec0::1 ff02::1 fd00:ec2::254 fd20:ce::254 2001::1 ::203.0.113.7
			64:ff9b:1::cb00:7107 1fff::1 4000:: fbff::1 fe00::`,
		Private: `10.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 100.100.100.199 127.0.0.0 127.255.255.255
			172.16.0.0 172.31.255.255 192.168.0.0 192.168.255.255 198.18.0.0 198.19.255.255
			::1 fc00:: fdff::1 fd00:ec3::254 fd20:ce::253`,
		Public: `1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 168.63.129.17
			169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 192.0.1.0 192.167.255.255 192.169.0.0 198.17.255.255
			198.20.0.0 223.255.255.255 192.0.2.1 203.0.113.7 2001:db8::1 2000:: 3ffe::1`,
	} {
		for text := range strings.FieldsSeq(addresses) {
			address := netip.MustParseAddr(text)
			Equal(t, text, Classify(address), want)
			if !address.Is4() {
				continue
			}
			Equal(t, text+" when mapped", Classify(netip.AddrFrom16(address.As16())), want)
			// A translator's private network is not the one that an operator opened.
			translated, b := Forbidden, address.As4()
			if want == Public {
				translated = Public
			}
			Equal(t, text+" by NAT64", Classify(netip.MustParseAddr("64:ff9b::"+text)), translated)
			Equal(t, text+" by 6to4", Classify(netip.AddrFrom16([16]byte{0x20, 2, b[0], b[1], b[2], b[3], 15: 1})), translated)
		}
	}
	Equal(t, "the zero address", Classify(netip.Addr{}), Forbidden)
}
