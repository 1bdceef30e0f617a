package buildcontext

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/api/agent"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestASubtreeTakesTheDestinationsPlace(t *testing.T) {
	var packed bytes.Buffer
	out := tar.NewWriter(&packed)
	for _, header := range []tar.Header{
		{Name: "./a/", Typeflag: tar.TypeDir}, {Name: "a/f"}, {Name: "a/hard", Typeflag: tar.TypeLink, Linkname: "a/f"},
		{Name: "a/soft", Typeflag: tar.TypeSymlink, Linkname: "f"}, {Name: "a/pipe", Typeflag: tar.TypeFifo}, {Name: "../ab"},
	} {
		Check(t, out.WriteHeader(&header))
	}
	Check(t, out.Close())
	for root, want := range map[string]string{
		".": "a a/f a/hard>a/f a/soft>f ab", "a/": ". f hard>f soft>f", "a/f": "f!", "a/soft": "soft>f!", "ab": "ab!",
		"a/hard": `"a/hard" is a hard link to a file that is not copied with it`, "b": `the upload has no "b"; check the path, and .dockerignore`,
	} {
		var written bytes.Buffer
		var got []string
		if err := (Subtree{Root: root, Open: func() io.Reader { return bytes.NewReader(packed.Bytes()) }}).Write(&written); err != nil {
			got = append(got, fmt.Sprint(err))
		}
		in := tar.NewReader(&written)
		for header, err := in.Next(); err == nil; header, err = in.Next() {
			got = append(got, strings.TrimSuffix(header.Name+">"+header.Linkname, ">")+strings.Repeat("!", len(header.PAXRecords[agent.WholeFileRecord])))
		}
		Equal(t, "what is copied of "+root, strings.Join(got, " "), want)
	}
}
