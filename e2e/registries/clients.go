package registries

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/yurt-sandbox/yurt/internal/image"
)

const helloPrints = "hello over TLS"

// Hello serves /hello, which each of the Get commands fetches.
func Hello() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /hello", serveBytes("text/plain", []byte(helloPrints+"\n")))
	return mux
}

// NewGoClient builds a static HTTPS client in dir, and serves it under /go/. It
// must be called from inside this module.
func NewGoClient(ctx context.Context, dir string) (http.Handler, error) {
	program := filepath.Join(dir, "get")
	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s", "-o", program,
		"github.com/yurt-sandbox/yurt/e2e/registries/get")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("build the Go client: %w: %s", err, output)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /go/get", func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, program) })
	return mux, nil
}

// CurlGet fetches Hello with curl.
func CurlGet(host string) Use { return use(helloPrints, "curl -fsS https://%s/hello", host) }

// GoGet downloads NewGoClient's program from host, and fetches Hello with it.
func GoGet(host string) Use {
	return use(helloPrints, "curl -fsS -o get https://%s/go/get; chmod +x get; ./get https://%[1]s/hello", host)
}

// NodeGet fetches Hello with node. It needs the toolbox.
func NodeGet(host string) Use {
	return use(helloPrints, `node -e 'https.get(process.argv[1], r => {
	if (r.statusCode != 200) throw new Error(r.statusCode)
	r.pipe(process.stdout)
})' https://%s/hello`, host)
}

// JavaGet fetches Hello with Java. It needs the full toolbox.
func JavaGet(host string) Use {
	return use(helloPrints, "java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData -cp %s Get https://%s/hello",
		image.ToolboxClassPath, host)
}
