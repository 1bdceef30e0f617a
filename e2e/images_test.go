package e2e_test

import (
	"archive/tar"
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/compression"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/e2e/testnet"
	"github.com/yurt-sandbox/yurt/internal/setup"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

const registryPassword = "registry-password-4711"

// imageStore is served to anyone as images.test, and to one login as private-images.test.
var imageStore = sync.OnceValue(func() http.Handler {
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	world.Serve("images.test", store)
	world.Serve("private-images.test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "ci" || password != registryPassword {
			w.Header().Set("WWW-Authenticate", `Basic realm="images"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		store.ServeHTTP(w, r)
	}))
	return store
})

// entry is a file, or with a link's target a symbolic link, or with a trailing slash a folder.
type entry struct {
	tar.Header
	content string
}

func fileEntry(name, content string) entry {
	header := tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}
	if strings.HasSuffix(name, "/") {
		header.Typeflag = tar.TypeDir
	}
	return entry{header, content}
}

func linkEntry(name, target string) entry {
	return entry{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}}
}

func tarOfEntries(t testing.TB, entries ...entry) []byte {
	var packed bytes.Buffer
	out := tar.NewWriter(&packed)
	for _, e := range entries {
		Check(t, out.WriteHeader(&e.Header))
		Must(io.WriteString(out, e.content))(t)
	}
	Check(t, out.Close())
	return packed.Bytes()
}

func layerOf(t testing.TB, kind compression.Compression, entries ...entry) v1.Layer {
	packed := tarOfEntries(t, entries...)
	return Must(tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed)), nil }, tarball.WithCompression(kind)))(t)
}

// busyboxLayer has a shell, and neither bash nor a C library.
func busyboxLayer(t testing.TB) v1.Layer {
	return layerOf(t, compression.GZip,
		fileEntry("usr/bin/busybox", string(Must(os.ReadFile(Must(setup.Find("busybox"))(t)))(t))), linkEntry("bin", "/usr/bin"), linkEntry("bin/sh", "busybox"),
		fileEntry("etc/passwd", "root:x:0:0::/root:/bin/sh\napp:x:1234:2345::/home/app:/bin/sh\n"), fileEntry("etc/group", "root:x:0:\napp:x:2345:\n"))
}

// pushImage returns the image's digest.
func pushImage(t testing.TB, repository, architecture string, config v1.Config, layers ...v1.Layer) string {
	image := Must(mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: architecture, Config: config, RootFS: v1.RootFS{Type: "layers"}}))(t)
	image = Must(mutate.AppendLayers(image, layers...))(t)
	server := httptest.NewServer(imageStore())
	defer server.Close()
	Check(t, remote.Write(Must(name.ParseReference(server.Listener.Addr().String()+"/"+repository))(t), image, remote.WithAuth(authn.Anonymous)))
	return Must(image.Digest())(t).String()
}

func TestACreateTakesAnImage(t *testing.T) {
	t.Parallel()
	special := fileEntry("kept/special", "x")
	special.Mode, special.Uid, special.Gid, special.PAXRecords = 0o4750, 1234, 2345, map[string]string{"SCHILY.xattr.user.note": "hello"}
	lower := layerOf(t, compression.GZip, special, entry{Header: tar.Header{Typeflag: tar.TypeLink, Name: "kept/again", Linkname: "kept/special"}},
		fileEntry("kept/gone", "x"), fileEntry("opaque/old", "x"), fileEntry("swapped/old", "x"), fileEntry("run/app/", ""),
		linkEntry("etc/resolv.conf", "/nowhere"), fileEntry("etc/hostname", "the image's"), fileEntry("../../outside", "x"))
	upper := layerOf(t, compression.ZStd, fileEntry("kept/.wh.gone", ""), fileEntry("opaque/new", "x"), fileEntry("opaque/.wh..wh..opq", ""), fileEntry("swapped", "now a file"))
	digest := pushImage(t, "layers:1", "amd64", v1.Config{Env: []string{"FROM_IMAGE=yes", "BOTH=image"}, User: "4321:8765", WorkingDir: "/made", Cmd: []string{"touch", "/made/ran"}},
		busyboxLayer(t), lower, upper)

	const image = "private-images.test/layers:1"
	_, err := client.CreateSandbox(t.Context(), api.CreateSandbox{Image: image})
	wantProblem(t, err, api.CodeImageUnavailable, "yurt registry login private-images.test")
	login := yurt("registry", "login", "private-images.test", "--username", "ci")
	login.Stdin = strings.NewReader(registryPassword + "\n")
	Contains(t, "the logins", outputOf(t, login), "private-images.test  ci")

	_, err = client.CreateSandbox(t.Context(), api.CreateSandbox{Image: image, WaitSeconds: new(0.0)})
	wantProblem(t, err, api.CodeTemplateBuilding, "yurt template logs b")
	sandbox := create(t, api.CreateSandbox{Image: image, Env: map[string]string{"BOTH": "sandbox"}})
	t.Cleanup(func() { deleteBuilt(t, "", sandbox.TemplateVersion) })
	Equal(t, "its image", sandbox.Image, "private-images.test/layers@"+digest)
	Equal(t, "what it is", sh(t, sandbox.ID, "echo $FROM_IMAGE $BOTH $(id -u):$(id -g) $PWD $(cat /etc/hostname) $(ls)"), "yes sandbox 4321:8765 /made "+sandbox.ID)
	Equal(t, "what it has", sh(t, sandbox.ID, "echo /kept/* /opaque/* /run/a* /outside* $(cat /swapped) $(stat -c '%a %u %g %h' /kept/again) $(cut -c-10 /etc/resolv.conf)"),
		"/kept/again /kept/special /opaque/new /run/app /outside now a file 4750 1234 2345 2 nameserver")
	Equal(t, "its state after a reboot", Must(client.RebootSandbox(t.Context(), sandbox.ID, api.Reboot{}))(t).State, api.StateRunning)

	pulls := len(world.Got("/layers/blobs/"))
	Equal(t, "what `yurt run` prints", outputOf(t, yurt("run", "--image", image, "--", "sh", "-c", "echo $BOTH")), "image")
	Equal(t, "the blobs that were pulled again", len(world.Got("/layers/blobs/"))-pulls, 0)
	Equal(t, "the files with the password", filesWith(t, []string{filepath.Join(stateDir(), "data"), filepath.Join(stateDir(), "logs")}, registryPassword), "")
	outputOf(t, yurt("registry", "logout", "private-images.test"))
	_, err = client.CreateSandbox(t.Context(), api.CreateSandbox{Image: image})
	wantProblem(t, err, api.CodeImageUnavailable, "needs a login")
}

func TestABadImageIsRefusedByName(t *testing.T) {
	pushImage(t, "arm:1", "arm64", v1.Config{}, layerOf(t, compression.GZip, fileEntry("a", "a")))
	genuine, forged := layerOf(t, compression.None, fileEntry("a", "genuine")), tarOfEntries(t, fileEntry("a", "forgery"))
	pushImage(t, "forged:1", "amd64", v1.Config{}, genuine)
	world.Serve("forger.test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasSuffix(r.URL.Path, Must(genuine.Digest())(t).String()):
			_, _ = w.Write(forged)
		case strings.Contains(r.URL.Path, "/redirected/"):
			http.Redirect(w, r, "https://inner-images.test/v2/secret/manifests/1", http.StatusTemporaryRedirect)
		default:
			imageStore().ServeHTTP(w, r)
		}
	}))
	world.Point("inner-images.test", testnet.Private)

	for _, bad := range []struct {
		image string
		code  api.Code
		cause string
	}{
		{"Not An Image", api.CodeInvalidRequest, "is not an image's name"},
		{"images.test/absent:1", api.CodeImageUnavailable, "no such image or tag"},
		{"images.test/arm:1", api.CodeBuildFailed, "it is for linux/arm64"},
		{"forger.test/forged:1", api.CodeBuildFailed, "checksum"},
		{"inner-images.test/secret:1", api.CodeImageUnavailable, "the operator has not opened it"},
		{"forger.test/redirected:1", api.CodeImageUnavailable, "the operator has not opened it"},
		{strings.TrimPrefix(access.VaultAddr, "http://") + "/secret:1", api.CodeImageUnavailable, "one of Yurt's own services"},
	} {
		_, err := client.CreateSandbox(t.Context(), api.CreateSandbox{Image: bad.image})
		wantProblem(t, err, bad.code, bad.cause)
	}
	Equal(t, "the requests that reached the private registry", len(world.Got("/secret/")), 0)
}
