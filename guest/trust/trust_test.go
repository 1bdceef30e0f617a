package trust

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pavlo-v-chernykh/keystore-go/v4"

	"github.com/yurt-sandbox/yurt/api/agent"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

var public, private, first, second = certificate("public"), certificate("private"), certificate("first"), certificate("second")

// image makes a tree of files. A content of "-> target" makes a link.
func image(t *testing.T, files map[string]string) string {
	t.Helper()
	top := t.TempDir()
	for name, content := range files {
		path := filepath.Join(top, name)
		Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, ok := strings.CutPrefix(content, "-> "); ok {
			Check(t, os.Symlink(target, path))
		} else {
			Check(t, os.WriteFile(path, []byte(content), 0o644))
		}
	}
	return top
}

func apply(t *testing.T, s *Stores, root certificate) (env map[string]string) {
	t.Helper()
	Check(t, s.Apply(agent.Trust{Root: string(root.pem())}, func(given map[string]string) { env = given }))
	return env
}

func inPEM(t *testing.T, path string) []certificate {
	t.Helper()
	return parseCertificates(Must(os.ReadFile(path))(t))
}

func inJava(t *testing.T, top string, env map[string]string) (certificates []certificate) {
	t.Helper()
	_, path, _ := strings.Cut(env["JAVA_TOOL_OPTIONS"], "=")
	store := keystore.New()
	Check(t, store.Load(bytes.NewReader(Must(os.ReadFile(top+path))(t)), []byte(javaPassword)))
	for _, alias := range store.Aliases() {
		certificates = append(certificates, Must(store.GetTrustedCertificateEntry(alias))(t).Certificate.Content)
	}
	return certificates
}

func wantRoots(t *testing.T, what string, got []certificate, want ...certificate) {
	t.Helper()
	missing := slices.ContainsFunc(want, func(c certificate) bool { return !slices.ContainsFunc(got, c.equal) })
	if missing || len(got) != len(want) {
		t.Errorf("%s holds %d roots, want %d: %.200q", what, len(got), len(want), got[:min(len(got), 5)])
	}
}

func TestAnyImageGetsEachRootOnce(t *testing.T) {
	const debianAnchors = "/usr/local/share/ca-certificates"
	own, text := []certificate{public}, string(public.pem())
	for name, tc := range map[string]struct {
		files   map[string]string
		public  []certificate
		anchors string
	}{
		"empty":            {nil, fallbackRoots(), debianAnchors},
		"a dangling link":  {map[string]string{bundlePaths[0]: "-> nowhere"}, fallbackRoots(), debianAnchors},
		"no final newline": {map[string]string{bundlePaths[0]: strings.TrimSpace(text)}, own, debianAnchors},
		"another keystore": {map[string]string{bundlePaths[0]: text, javaPaths[0]: "PKCS #12"}, own, debianAnchors},
		"Alpine":           {map[string]string{bundlePaths[0]: text, "/etc/ssl/cert.pem": "-> certs/ca-certificates.crt"}, own, debianAnchors},
		"RHEL": {map[string]string{
			"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem": text,
			"/etc/pki/tls/certs/ca-bundle.crt":                  "-> ../../ca-trust/extracted/pem/tls-ca-bundle.pem",
			"/etc/pki/ca-trust/source/anchors/README":           "",
		}, own, "/etc/pki/ca-trust/source/anchors"},
	} {
		t.Run(name, func(t *testing.T) {
			top := image(t, tc.files)
			apply(t, Prepare(top), first)
			rebooted := Prepare(top)
			apply(t, rebooted, second)
			env := apply(t, rebooted, first)

			all := append(slices.Clone(tc.public), first, second)
			wantRoots(t, "the bundle", inPEM(t, top+env["SSL_CERT_FILE"]), all...)
			wantRoots(t, "the keystore", inJava(t, top, env), all...)
			wantRoots(t, "node's file", inPEM(t, top+env["NODE_EXTRA_CA_CERTS"]), first, second)
			wantRoots(t, "the anchor", inPEM(t, filepath.Join(top, tc.anchors, first.name()+".crt")), first)
		})
	}
}

func TestWhatAUserAddedSinceBootIsKept(t *testing.T) {
	top := image(t, map[string]string{bundlePaths[0]: string(public.pem())})
	stores := Prepare(top)
	Check(t, appendOnce(top+bundlePaths[0], private.pem()))
	wantRoots(t, "the keystore", inJava(t, top, apply(t, stores, first)), public, private, first)
}

func TestBadInputChangesNothing(t *testing.T) {
	top := t.TempDir()
	stores, root := Prepare(top), string(first.pem())
	for _, trust := range []agent.Trust{
		{},
		{Root: "not PEM"},
		{Root: root, Env: map[string]string{"A=B": ""}},
		{Root: root, Env: map[string]string{"A": "\x00"}},
	} {
		if err := stores.Apply(trust, nil); !agent.HasCode(err, agent.CodeInvalid) {
			t.Errorf("%+v gave %v", trust, err)
		}
	}
	Equal(t, "the files made", len(Must(os.ReadDir(top))(t)), 0)
}

func TestARehearsalLeavesNothingBehind(t *testing.T) {
	top := image(t, map[string]string{bundlePaths[0]: string(public.pem())})
	stores := Prepare(top)
	Check(t, stores.Rehearse())
	Equal(t, "how many entries the top has", len(Must(os.ReadDir(top))(t)), 1)
	wantRoots(t, "Java's store", inJava(t, top, apply(t, stores, first)), public, first)
	wantRoots(t, "the bundle", inPEM(t, top+bundlePaths[0]), public, first)
}
