package slot

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/api/task"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// newAuthority returns a root, and a certificate for localhost under it with its key, in PEM.
func newAuthority(t *testing.T, name string) (root, server string) {
	t.Helper()
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	key := Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t)
	from, to := time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	ca := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: from, NotAfter: to,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	leaf := &x509.Certificate{Subject: pkix.Name{CommonName: "localhost"}, DNSNames: []string{"localhost"}, NotBefore: from, NotAfter: to}
	leafKey := Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t)
	return encode("CERTIFICATE", Must(x509.CreateCertificate(rand.Reader, ca, ca, key.Public(), key))(t)),
		encode("CERTIFICATE", Must(x509.CreateCertificate(rand.Reader, leaf, ca, leafKey.Public(), key))(t)) +
			encode("PRIVATE KEY", Must(x509.MarshalPKCS8PrivateKey(leafKey))(t))
}

// serveInGuest answers on the guest's loopback with a page, a dumb git repository and a package index.
func serveInGuest(t *testing.T, s *Slot, server string) {
	t.Helper()
	r := execute(t, s, agent.Start{Shell: `set -e; mkdir -p /srv/tls/info; cd /srv/tls; cat >server.pem
page() { printf 'HTTP/1.0 200 OK\r\nContent-Type: text/html\r\nContent-Length: %d\r\n\r\n%s' ${#2} "$2" >"$1"; }
page hello served
page HEAD 'ref: refs/heads/served'
page 'info/refs?service=git-upload-pack' $'1111111111111111111111111111111111111111\trefs/heads/served\n'
page links '<a href="served-1-py3-none-any.whl"></a>'
openssl s_server -quiet -HTTP -accept 127.0.0.1:443 -cert server.pem </dev/null >/dev/null 2>&1 &
until : <>/dev/tcp/127.0.0.1/443; do kill -0 $!; sleep 0.2; done 2>/dev/null`}, []byte(server))
	if r.ExitCode != 0 {
		t.Fatalf("the server did not start: %s", &r.stderr)
	}
}

func TestTrust(t *testing.T) {
	m := open(t, cloneGolden(t))
	s := startWarm(t, m)
	claim := claimFor("trusting")
	claim.Env = map[string]string{"B": "sandbox", "C": "sandbox"}
	Must(m.Claim(t.Context(), claim))(t)
	guest := guestOf(t, s)
	root, server := newAuthority(t, "first")
	serveInGuest(t, s, server)

	const curl = "curl -sS https://localhost/hello"
	wantServed := func(t *testing.T, script string) {
		t.Helper()
		r := execute(t, s, agent.Start{Shell: script, User: "user"}, nil)
		if r.ExitCode != 0 || !strings.Contains(r.stdout.String(), "served") {
			t.Errorf("%s: exit %d: %s%s", script, r.ExitCode, &r.stdout, &r.stderr)
		}
	}
	countRoots := func() (n int) {
		Must(fmt.Sscan(sh(t, s, "grep -c BEGIN /etc/ssl/certs/ca-certificates.crt"), &n))(t)
		return n
	}

	Equal(t, "the resolver and route", sh(t, s, "cat /etc/resolv.conf; ip route show default"),
		fmt.Sprintf("nameserver %s\ndefault via %[1]s dev eth0", agent.HostIP))
	Equal(t, "curl's exit code before the call", execute(t, s, agent.Start{Shell: curl}, nil).ExitCode, 60)
	Equal(t, "the traces before the call", sh(t, s, `echo -n "$SSL_CERT_FILE"; compgen -G '/etc/ssl/yurt*' || true`), "")
	public := countRoots()

	Check(t, guest.Trust(t.Context(), agent.Trust{Root: root, Env: map[string]string{"A": "trust", "B": "trust", "C": "trust"}}))

	t.Run("puts its variables below the others", func(t *testing.T) {
		r := execute(t, s, agent.Start{Shell: "echo -n $A $B $C", Env: map[string]string{"C": "command"}}, nil)
		Equal(t, "the values", r.stdout.String(), "trust sandbox command")
	})

	t.Run("adds each root once, and replaces the variables", func(t *testing.T) {
		second, _ := newAuthority(t, "second")
		for _, root := range []string{root, second, second} {
			Check(t, guest.Trust(t.Context(), agent.Trust{Root: root, Env: map[string]string{"D": "new"}}))
		}
		Equal(t, "the values", sh(t, s, "echo $A $D"), "new")
		Equal(t, "the roots", countRoots(), public+2)
		wantServed(t, "env -i "+curl)
	})

	// What follows does not depend on the hypervisor, and takes minutes on a nested one.
	if Hypervisor() != task.QEMU {
		return
	}
	for name, script := range map[string]string{
		"git":    "git ls-remote https://localhost/",
		"apt":    "sudo /usr/lib/apt/apt-helper -qq download-file https://localhost/hello /tmp/page && cat /tmp/page",
		"python": `python3 -c 'import urllib.request as r; print(r.urlopen("https://localhost/hello").read())'`,
		"pip":    "pip index versions --disable-pip-version-check --retries 0 --no-index --find-links https://localhost/links served",
	} {
		t.Run("satisfies "+name, func(t *testing.T) {
			// It is the slowest, and the whole-stack tests run it too.
			if name == "pip" {
				SoakOnly(t)
			}
			wantServed(t, script)
		})
	}

	t.Run("keeps its own values under sudo, and no others", func(t *testing.T) {
		r := execute(t, s, agent.Start{Shell: "JAVA_TOOL_OPTIONS=-Xmx1g sudo env", User: "user"}, nil)
		Contains(t, "root's environment", r.stdout.String(), "NODE_EXTRA_CA_CERTS=/")
		Equal(t, "whether the user's value passed", strings.Contains(r.stdout.String(), "-Xmx1g"), false)
		Equal(t, "sudo's complaints", r.stderr.String(), "")
	})

	t.Run("outlasts update-ca-certificates", func(t *testing.T) {
		// Without the public roots it takes seconds, not a minute.
		sh(t, s, "rm /etc/ssl/certs/*.{pem,0}; echo '#' >/etc/ca-certificates.conf; update-ca-certificates")
		Equal(t, "the roots", countRoots(), 2)
		wantServed(t, curl)
	})
}
