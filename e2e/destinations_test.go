package e2e_test

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/e2e/testnet"
	"github.com/yurt-sandbox/yurt/internal/mtls"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestDestinations(t *testing.T) {
	g := newGuest(t, allowing("first.test"))
	getAs := func(t *testing.T, address, host string) answer {
		conn := g.dial(t, address)
		defer conn.Close()
		return ask(conn, "GET / HTTP/1.1", "Host: "+host)
	}

	t.Run("a deny beats an allow, by name or by address", func(t *testing.T) {
		world.Point("behind-denied.test", testnet.Public2)
		g.set(t, api.Network{Allow: api.Hosts("*", "named-denied.test", "behind-denied.test", "203.0.113.0/24"), Deny: api.Hosts("named-denied.test", testnet.Public2)})
		g.get(t, "http://undenied.test/").want(t, http.StatusOK, "hello")
		g.get(t, "http://"+testnet.Public+"/undenied").want(t, http.StatusOK, "hello")
		g.get(t, "https://named-denied.test:8443/").want(t, http.StatusForbidden, `denies \"named-denied.test\"`)
		getAs(t, testnet.Public+":80", "named-denied.test").want(t, http.StatusForbidden, "denies")
		ask(g.dialTLS(t, testnet.Public+":443", "named-denied.test"), "GET / HTTP/1.1", "Host: named-denied.test").want(t, http.StatusForbidden, "denies")
		g.get(t, "https://behind-denied.test/").want(t, http.StatusForbidden, `denies \"`+testnet.Public2)
		Equal(t, "the echo", say(g.dial(t, testnet.Public2+":"+testnet.EchoPort), "address-denied"), "")
		neverArrived(t, "-denied")
		Equal(t, "the upstream queries", world.Asked("named-denied.test"), 0)
	})

	t.Run("the hosts file cannot move a name", func(t *testing.T) {
		g.set(t, allowing("moved.test"))
		Equal(t, "curl", g.try(t, "echo '"+testnet.Private+" moved.test' >>/etc/hosts; curl -sS https://moved.test/ http://moved.test/"), "hello from moved.test\nhello from moved.test")
		for _, arrival := range world.Got("moved.test") {
			Equal(t, "where it led", arrival.At, testnet.Public)
		}
	})

	t.Run("spelling changes no verdict", func(t *testing.T) {
		g.set(t, api.Network{Allow: api.Hosts(" HTTP://Bücher.Test./ ", "*.spelt.test"), Deny: api.Hosts("NO.spelt.test.")})
		for host, status := range map[string]int{
			"xn--bcher-kva.test": 200, "XN--BCHER-KVA.TEST.": 200, "bucher.test": 403, "A.b.Spelt.test.:80": 200,
			"no.spelt.test": 403, "No.SPELT.test.": 403, "[no.spelt.test]": 403, "unspelt.test": 403, "spelt.test": 403, "a.spelt.test.evil.test": 403,
		} {
			getAs(t, testnet.Public+":80", host).want(t, status, "")
		}
		getAs(t, testnet.Public+":80", "a\x01.spelt.test").want(t, http.StatusBadRequest, "")
		Equal(t, "the requests that arrived", len(world.Got("spelt.test")), 1)
	})

	t.Run("private addresses need the operator and a name", func(t *testing.T) {
		own := Must(net.Listen("tcp", ":0"))(t)
		defer own.Close()
		go func() { _ = http.Serve(own, world.Origins) }()
		_, port, _ := net.SplitHostPort(own.Addr().String())
		shut := map[string]string{"private": testnet.Private, "own": testnet.HostOwn, "loopback": "127.0.0.2", "mapped": "::ffff:" + testnet.Private, "nat64": "64:ff9b::" + testnet.Private}
		for name, address := range shut {
			world.Point(name+".shut.test", address)
		}
		world.Point("opened.test", testnet.Opened)
		world.Point("opened-by-star.test", testnet.Opened)
		g.set(t, allowing("*", "*.shut.test", "*.shut.test:"+port, "opened.test", testnet.Private))
		for name := range shut {
			g.get(t, "http://"+name+".shut.test"+map[string]string{"own": ":" + port, "loopback": ":" + port}[name]).want(t, http.StatusForbidden, "the address is")
		}
		g.get(t, "http://"+testnet.Private+"/shut").want(t, http.StatusForbidden, "--allow-private")
		g.get(t, "http://opened-by-star.test/").want(t, http.StatusForbidden, "a rule must name the host")
		g.get(t, "http://"+testnet.Opened+"/shut").want(t, http.StatusForbidden, "a rule must name the host")
		g.get(t, "http://opened.test/").want(t, http.StatusOK, "hello")
		neverArrived(t, "shut", "opened-by-star")
	})

	t.Run("an opening holds for its port and project alone, and never for Yurt's own ports", func(t *testing.T) {
		world.Point("partly.test", testnet.Private)
		world.Point("yurt.test", "127.0.0.1")
		_, port, _ := net.SplitHostPort(local.Address(mtls.Control))
		g.set(t, allowing("partly.test", "partly.test:8080", "partly.test:8443", "yurt.test:"+port))
		g.get(t, "http://partly.test:8080/open").want(t, http.StatusOK, "hello")
		g.get(t, "http://partly.test/other-port").want(t, http.StatusForbidden, "--allow-private")
		g.get(t, "https://partly.test:8443/other-project").want(t, http.StatusForbidden, "--allow-private")
		g.get(t, "http://yurt.test:"+port+"/healthz").want(t, http.StatusForbidden, "Yurt's own services")
		neverArrived(t, "/other-")
	})

	t.Run("a name that is rebound is checked again", func(t *testing.T) {
		g.set(t, allowing("rebound.test:"+testnet.EchoPort))
		Equal(t, "the echo", say(g.dial(t, "rebound.test:"+testnet.EchoPort), "rebinding"), "rebinding")
		world.Point("rebound.test", testnet.Private)
		Eventually(t, func() error {
			if say(g.dial(t, "rebound.test:"+testnet.EchoPort), "rebinding") != "" {
				return fmt.Errorf("the name still leads to %s", arrived(t, "rebinding").At)
			}
			return nil
		})
		Equal(t, "where it last led", arrived(t, "rebinding").At, testnet.Public)
	})

	t.Run("the gateway answers all DNS", func(t *testing.T) {
		world.Point("absent.test")
		g.set(t, allowing("asked.test", "absent.test", "*.labels.test", testnet.Public))
		Equal(t, "the answers", g.python(t, `
def ask(name, kind=1, server='`+testnet.Public+`', protocol=s.SOCK_DGRAM):
    query = bytes.fromhex('0007 0100 0001 0000 0000 0000') + b''.join(bytes([len(l)]) + l for l in name.encode().split(b'.')) + bytes([0, 0, kind, 0, 1])
    tcp = 2 * (protocol == s.SOCK_STREAM)
    c = s.socket(s.AF_INET, protocol)
    c.connect((server, 53))
    c.send(len(query).to_bytes(2, 'big')[:tcp] + query)
    return c.recv(999)[tcp:]
print(ask('asked.test')[-4], ask('asked.test', protocol=s.SOCK_STREAM)[-4], ask('absent.test')[3] & 15, ask('asked.test', 16)[-18:].decode())
print(ask('secret.unasked.test')[-4], ask('secret.unasked.test', 16)[3] & 15, ask('secret.unasked.test', 28)[7])
for i in range(400):
    ask('%d.labels.test' % i)`), "198 198 3 text of asked.test\n198 5 0")
		neverArrived(t, "asked\x04test")
		Equal(t, "the upstream queries for a denied name", world.Asked("unasked.test"), 0)
		if asked := world.Asked(".labels.test"); asked < 64 || asked == 400 {
			t.Errorf("%d of 400 names under a wildcard were asked upstream", asked)
		}
	})

	t.Run("raw TCP goes by name or address, and port", func(t *testing.T) {
		world.Point("v6only.test", testnet.PublicV6)
		g.set(t, allowing("ssh.test:"+testnet.BannerPort, "db.test", "203.0.113.16/28:"+testnet.EchoPort, "v6only.test"))
		ssh := g.dial(t, "ssh.test:"+testnet.BannerPort)
		Equal(t, "the banner", Must(bufio.NewReader(ssh).ReadString('\n'))(t), testnet.Banner)
		Equal(t, "the echo by name", say(ssh, "by-name"), "by-name")
		Equal(t, "the echo by address", say(g.dial(t, testnet.Public2+":"+testnet.EchoPort), "by-address"), "by-address")
		for _, address := range []string{"ssh.test:" + testnet.EchoPort, "db.test:" + testnet.EchoPort, "db.test:80", testnet.Public + ":" + testnet.EchoPort, testnet.Public2 + ":" + testnet.BannerPort} {
			Equal(t, "the echo from "+address, say(g.dial(t, address), "raw-refused"), "")
		}
		neverArrived(t, "raw-refused")
		g.get(t, "https://v6only.test/").want(t, http.StatusOK, "hello")
		Equal(t, "where the name led", arrived(t, "v6only.test").At, testnet.PublicV6)
	})

	t.Run("HTTP and TLS cannot pass as raw TCP by coming late", func(t *testing.T) {
		g.set(t, api.Network{Allow: api.Hosts("*"), Deny: api.Hosts("late.test")})
		for text, echoed := range map[string]bool{"GET /late HTTP/1.1": false, "\x16\x03\x01 /late": false, "SSH-2.0-in-time": true} {
			conn := g.dial(t, testnet.Public+":"+testnet.BannerPort)
			Must(bufio.NewReader(conn).ReadString('\n'))(t)
			Equal(t, "whether "+strconv.Quote(text)+" is echoed", say(conn, text) == text, echoed)
		}
		neverArrived(t, "/late")
	})

	t.Run("UDP needs an address rule, and never goes to 443", func(t *testing.T) {
		world.Point("udp-named.test", testnet.Public2)
		g.set(t, allowing("*", "udp-named.test:"+testnet.UDPPort, testnet.Public, testnet.Private))
		Equal(t, "the answers", g.python(t, `
def send(host, port, text):
    c = s.socket(s.AF_INET, s.SOCK_DGRAM)
    c.connect((host, port))
    c.send(text)
    return c
for host in 'udp-named.test', '`+testnet.Public2+`', '`+testnet.Private+`':
    send(host, 5000, b'udp-refused')
for _ in range(20):
    try:
        send('`+testnet.Public+`', 443, b'udp-refused').recv(99)
    except ConnectionRefusedError:
        print(end='r')
print(len(send('`+testnet.Public+`', 5000, b'x' * 9000).recv(9999)), send('udp-ok.test', 5000, b'by-name').recv(99).decode())`), strings.Repeat("r", 20)+"9000 by-name")
		neverArrived(t, "udp-refused")
	})
}
