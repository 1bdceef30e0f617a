package registries

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"strings"
)

// These write constants to memory, so an error would be a mistake in this package.

// A file whose name ends in a slash is a folder.
type file struct{ name, content string }

func tarGz(files ...file) []byte {
	var out bytes.Buffer
	compressed := gzip.NewWriter(&out)
	archive := tar.NewWriter(compressed)
	for _, f := range files {
		header := &tar.Header{Name: f.name, Mode: 0o644, Size: int64(len(f.content))}
		if strings.HasSuffix(f.name, "/") {
			header.Typeflag, header.Mode = tar.TypeDir, 0o755
		}
		must(archive.WriteHeader(header))
		_, err := io.WriteString(archive, f.content)
		must(err)
	}
	must(archive.Close())
	must(compressed.Close())
	return out.Bytes()
}

func zipped(files ...file) []byte {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for _, f := range files {
		w, err := archive.Create(f.name)
		must(err)
		_, err = io.WriteString(w, f.content)
		must(err)
	}
	must(archive.Close())
	return out.Bytes()
}

func ar(files ...file) []byte {
	out := []byte("!<arch>\n")
	for _, f := range files {
		out = fmt.Appendf(out, "%-16s%-12d%-6d%-6d%-8o%-10d`\n%s", f.name, 0, 0, 0, 0o100644, len(f.content), f.content)
		if len(out)%2 == 1 {
			out = append(out, '\n')
		}
	}
	return out
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
