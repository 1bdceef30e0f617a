package setup

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
)

type member struct {
	name, content string
	symlink       bool // content is the target
}

var formats = map[string]func(*testing.T, ...member) []byte{"a.zip": zipOf, "a.tgz": tgzOf}

func zipOf(t *testing.T, members ...member) []byte {
	t.Helper()
	var buf bytes.Buffer
	w := zip.NewWriter(&buf)
	for _, m := range members {
		header := &zip.FileHeader{Name: m.name}
		if m.symlink {
			header.SetMode(fs.ModeSymlink | 0o777)
		}
		file, err := w.CreateHeader(header)
		must(t, err)
		_, err = io.WriteString(file, m.content)
		must(t, err)
	}
	must(t, w.Close())
	return buf.Bytes()
}

func tgzOf(t *testing.T, members ...member) []byte {
	t.Helper()
	var buf bytes.Buffer
	compressed := gzip.NewWriter(&buf)
	w := tar.NewWriter(compressed)
	for _, m := range members {
		if m.symlink {
			must(t, w.WriteHeader(&tar.Header{Name: m.name, Typeflag: tar.TypeSymlink, Linkname: m.content}))
			continue
		}
		must(t, w.WriteHeader(&tar.Header{Name: m.name, Mode: 0o4777, Size: int64(len(m.content))}))
		_, err := io.WriteString(w, m.content)
		must(t, err)
	}
	must(t, w.Close())
	must(t, compressed.Close())
	return buf.Bytes()
}

// An origin serves a release on loopback. Each program is its member v1/<program>.
type origin struct {
	release  release
	requests atomic.Int32
}

func newOrigin(t *testing.T, file string, archive []byte, handler http.HandlerFunc, programs ...string) *origin {
	t.Helper()
	o := &origin{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		o.requests.Add(1)
		handler(w, r)
	}))
	t.Cleanup(server.Close)
	o.release = release{
		url:     server.URL + "/" + file,
		sha256:  fmt.Sprintf("%x", sha256.Sum256(archive)),
		members: map[string]string{},
	}
	for _, program := range programs {
		o.release.members["v1/"+program] = program
	}
	return o
}

func nomadOrigin(t *testing.T) *origin {
	t.Helper()
	archive := zipOf(t, member{name: "v1/nomad", content: "released"})
	return newOrigin(t, "a.zip", archive, serve(archive), "nomad")
}

func (o *origin) wantRequests(t *testing.T, want int32) {
	t.Helper()
	if got := o.requests.Load(); got != want {
		t.Errorf("the origin had %d requests, want %d", got, want)
	}
}

func serve(body []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) }
}
