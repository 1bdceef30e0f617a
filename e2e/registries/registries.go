// Package registries holds tiny origins for real tools, and the guest's commands
// that use them.
//
// The handlers ask for no authentication, and their paths do not overlap, so they
// can share a host. The commands pass no TLS or proxy setting, reach no other
// host, and can be repeated. Any user can run them, in the toolbox template or,
// unless noted, in the base.
package registries

import (
	"fmt"
	"net/http"
)

const (
	packageName    = "yurt-probe"
	packageVersion = "1.0.0"
)

// A Use is a guest's shell command, and the only line on its stdout when it succeeds.
type Use struct{ Shell, Prints string }

// use runs script in an empty folder, and stops at the first failure.
func use(prints, script string, args ...any) Use {
	return Use{Shell: "set -e; cd \"$(mktemp -d)\"\n" + fmt.Sprintf(script, args...), Prints: prints}
}

func origin(r *http.Request) string { return "https://" + r.Host }

func serveBytes(contentType string, content []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		w.Header().Set("Content-Length", fmt.Sprint(len(content)))
		_, _ = w.Write(content)
	}
}
