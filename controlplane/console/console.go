// Package console serves the web console. That is static files: it calls the REST API
// with the user's key, and can do no more than the key can.
package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"time"
)

//go:embed static
var static embed.FS

// The page holds a key and shows guests' text. With Trusted Types and no policy, the
// browser itself refuses any string as markup or as code.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// The machine's own table of types may be wrong, and a browser runs no module of a wrong type.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8", ".svg": "image/svg+xml",
}

type file struct {
	content          []byte
	contentType, tag string
}

// Handler serves the page at / and its parts under /console/, and passes the rest to others.
func Handler(others http.Handler) http.Handler {
	files := load()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f, ok := files[r.URL.Path]
		if !ok || r.Method != http.MethodGet && r.Method != http.MethodHead {
			others.ServeHTTP(w, r)
			return
		}
		header := w.Header()
		header.Set("Content-Type", f.contentType)
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "no-referrer")
		// A guest's page, at a port's URL, gets no handle on this one by opening it.
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cache-Control", "no-cache")
		header.Set("ETag", f.tag)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(f.content))
	})
}

func load() map[string]file {
	files := map[string]file{}
	err := fs.WalkDir(static, "static", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := static.ReadFile(name)
		at := "/console" + strings.TrimPrefix(name, "static")
		if at == "/console/index.html" {
			at = "/"
		}
		files[at] = file{content, contentTypes[path.Ext(name)], fmt.Sprintf(`"%.12x"`, sha256.Sum256(content))}
		return err
	})
	if err != nil {
		panic(err)
	}
	return files
}
