package controlplane

import (
	"fmt"
	"testing"

	"github.com/yurt-sandbox/yurt/controlplane/store"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestParsePreviewDomain(t *testing.T) {
	for raw, want := range map[string]string{
		"https://Preview.Example.net/": "https://80-id.preview.example.net",
		"https://example.net:443":      "https://80-id.example.net",
		"https://example.net:8443":     "https://80-id.example.net:8443",
		"http://localhost:12000":       "http://80-id.localhost:12000",
		"http://yurt.localhost":        "http://80-id.yurt.localhost",
		"http://example.net":           "must be https",
		"http://notlocalhost":          "must be https",
		"https://example.net:65536":    "not between",
		"example.net":                  "must be a scheme",
		"https://*.example.net":        "must be a scheme",
		"https://example.net/path":     "must be a scheme",
		"https://user@example.net":     "must be a scheme",
		"https://192.0.2.1":            "must be a scheme",
	} {
		domain, err := ParsePreviewDomain(raw)
		if err != nil {
			Contains(t, raw, err.Error(), want)
		} else {
			Equal(t, raw, domain.URL(store.PortRef{Sandbox: "id", Number: 80}), want)
		}
	}
}

func TestWhichHostsArePorts(t *testing.T) {
	domain, id := Must(ParsePreviewDomain("https://p.example.net"))(t), store.NewID("s")
	for host, want := range map[string]string{
		"80-" + id + ".p.example.net":       "port 80",
		"80-" + id + ".P.example.net.:8443": "port 80",
		"080-" + id + ".p.example.net":      "nothing",
		"80-" + id + "x.p.example.net":      "nothing",
		"a.80-" + id + ".p.example.net":     "nothing",
		"80-" + id + ".former.example":      "nothing",
		"p.example.net":                     "the API",
		"api.notp.example.net":              "the API",
		"127.0.0.1:12000":                   "the API",
		"[::1]:12000":                       "the API",
	} {
		got := map[bool]string{true: "nothing", false: "the API"}[domain.Claims(host)]
		if port, named := domain.Port(host); named && port.Sandbox == id {
			got = fmt.Sprint("port ", port.Number)
		}
		Equal(t, host, got, want)
	}
}
