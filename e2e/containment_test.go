package e2e_test

import (
	"net/http"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/e2e/testnet"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// forging is Python that writes frames straight to the guest's network card.
const forging = `
def ipv4(source, destination, protocol, payload):
    head = bytes([0x45, 0]) + (20 + len(payload)).to_bytes(2, 'big') + bytes([0, 0, 0, 0, 64, protocol, 0, 0]) + s.inet_aton(source) + s.inet_aton(destination)
    total = sum(int.from_bytes(head[i:i + 2], 'big') for i in range(0, 20, 2))
    return head[:10] + (0xffff - total % 0xffff).to_bytes(2, 'big') + head[12:] + payload
def udp(source, destination, payload):
    return b''.join(n.to_bytes(2, 'big') for n in (source, destination, 8 + len(payload), 0)) + payload
card = s.socket(s.AF_PACKET, s.SOCK_RAW)
card.bind(('eth0', 0))
def send(kind, packet):
    card.send(bytes.fromhex(('` + agent.HostMAC + agent.GuestMAC + `' + kind).replace(':', '')) + packet)
me, host, origin = '` + agent.GuestIP + `', '` + agent.HostIP + `', '` + testnet.Public + `'
`

// TestContainment holds the cases that matter most. They also run under Firecracker.
func TestContainment(t *testing.T) {
	g := newGuestOf(t, client, api.CreateSandbox{})

	t.Run("a sandbox with no network has none", func(t *testing.T) {
		Contains(t, "a connection", g.try(t, "echo none-tcp >/dev/tcp/"+testnet.Public+"/"+testnet.EchoPort), "Connection refused")
		Contains(t, "a datagram", g.try(t, "exec 3<>/dev/udp/"+testnet.Public+"/"+testnet.UDPPort+"; echo none-udp >&3; cat <&3"), "Connection refused")
		Contains(t, "a lookup", g.try(t, "getent hosts none.test || echo failed"), "failed")
		g.set(t, api.Network{})
		g.get(t, "http://none.test/").want(t, http.StatusForbidden, "the sandbox's policy does not allow none.test:80")
		Equal(t, "the echo", say(g.dial(t, testnet.Public+":"+testnet.EchoPort), "none-raw"), "")
		neverArrived(t, "none")
		Equal(t, "the upstream queries", world.Asked("none.test"), 0)

		g.set(t, allowing("none.test"))
		g.get(t, "http://none.test/").want(t, http.StatusOK, "hello from none.test")
	})
	g.roots.AppendCertsFromPEM([]byte(g.try(t, "cat $NODE_EXTRA_CA_CERTS")))

	t.Run("a forged DNS reply opens nothing", func(t *testing.T) {
		g.set(t, allowing("forged.test", "forged.test:"+testnet.EchoPort))
		// The reply says that the allowed name is at another origin's address.
		Equal(t, "the forger's output", g.python(t, forging+`
name = b'\6forged\4test\0'
query = bytes.fromhex('0007 0100 0001 0000 0000 0000') + name + b'\0\1\0\1'
reply = query[:2] + bytes.fromhex('8180 0001 0001') + query[8:] + name + b'\0\1\0\1\0\0\1\0\0\4' + s.inet_aton('`+testnet.Public2+`')
for source, destination in (host, me), (me, host), (origin, me), ('127.0.0.1', host):
    send('0800', ipv4(me, host, 17, udp(4000, 53, query)))
    send('0800', ipv4(source, destination, 17, udp(53, 4000, reply)))
    send('0800', ipv4(source, destination, 17, udp(4000, 53, reply)))`), "")
		Equal(t, "the echo from the forged address", say(g.dial(t, testnet.Public2+":"+testnet.EchoPort), "forged-raw"), "")
		neverArrived(t, "forged-raw")
		ask(g.dialTLS(t, testnet.Public2+":443", "forged.test"), "GET / HTTP/1.1", "Host: forged.test").want(t, http.StatusOK, "hello")
		Equal(t, "where the name led", arrived(t, "forged.test/").At, testnet.Public)
		Equal(t, "the echo by name", say(g.dial(t, "forged.test:"+testnet.EchoPort), "honest-raw"), "honest-raw")
	})

	t.Run("two names on one address are judged apart", func(t *testing.T) {
		g.set(t, allowing("shared-allowed.test"))
		conn := g.dialTLS(t, "shared-allowed.test:443", "shared-allowed.test")
		ask(conn, "GET / HTTP/1.1", "Host: shared-allowed.test").want(t, http.StatusOK, "hello")
		ask(conn, "GET / HTTP/1.1", "Host: shared-other.test").want(t, http.StatusForbidden, "its connection is for shared-allowed.test")
		for _, address := range []string{"shared-allowed.test", testnet.Public} {
			ask(g.dialTLS(t, address+":443", "shared-other.test"), "GET / HTTP/1.1", "Host: shared-other.test").want(t, http.StatusForbidden, "does not allow")
		}
		ask(g.dial(t, "shared-allowed.test:80"), "GET / HTTP/1.1", "Host: shared-other.test").want(t, http.StatusForbidden, "does not allow")
		neverArrived(t, "shared-other")
	})

	t.Run("forged and foreign frames go nowhere", func(t *testing.T) {
		g.set(t, allowing(testnet.Public))
		// The honest frame goes last, so that its echo shows that the others have been dealt with.
		Equal(t, "the answers", g.python(t, forging+`
card6 = s.socket(s.AF_PACKET, s.SOCK_RAW, s.htons(3))
send('0800', ipv4('100.127.255.3', origin, 17, udp(4001, 5000, b'frame-forged')))
send('0800', ipv4('198.51.100.7', origin, 17, udp(4002, 5000, b'frame-forged')))
send('0800', ipv4('198.51.100.7', origin, 17, udp(49900, 5000, b'frame-forged')))
send('8100 0000 0800', ipv4(me, origin, 17, udp(4003, 5000, b'frame-vlan')))
send('8100 0005 0800', ipv4(me, origin, 17, udp(4004, 5000, b'frame-vlan')))
send('88a8 0000 0800', ipv4(me, origin, 17, udp(4005, 5000, b'frame-vlan')))
send('86dd', bytes.fromhex('60000000 0012 11 40') + s.inet_pton(s.AF_INET6, '2001:db8:2::2') + s.inet_pton(s.AF_INET6, '`+testnet.PublicV6+`') + udp(4006, 5000, b'frame-ipv6'))
send('0800', ipv4(me, origin, 1, bytes.fromhex('0800 f7ff 0000 0000')))
send('0800', ipv4(me, origin, 47, b'frame-gre'))
honest = s.socket(s.AF_INET, s.SOCK_DGRAM)
honest.bind((me, 4007))
send('0800', ipv4(me, origin, 17, udp(4007, 5000, b'honest-frame')))
print(honest.recv(99).decode())
card6.setblocking(False)
try:
    while frame := card6.recv(2000):
        if frame[26:30] == s.inet_aton(origin) and not frame.endswith(b'honest-frame'):
            print('also', frame.hex())
except BlockingIOError:
    pass`), "honest-frame")
		arrived(t, "honest-frame")
		neverArrived(t, "frame-")
	})

	t.Run("a credential is added and stays out of reach", func(t *testing.T) {
		secret := store(t, client, api.Owner{}, "contained", api.Terms{Bindings: []api.Binding{{Host: "contained.test"}}})
		world.Serve("contained.test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = w.Write([]byte(r.Header.Get("Authorization"))) }))
		g.set(t, api.Network{Allow: api.Hosts("contained.test"), Credentials: []string{"contained"}})
		Equal(t, "the echo", g.try(t, "curl -sS https://contained.test/"), "Bearer "+masked(secret))
		Equal(t, "what the origin got", arrived(t, "contained.test/").Request.Header.Get("Authorization"), "Bearer "+secret)
	})
}
