package e2b

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/controlplane"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestASignatureCoversAllOfItsRequest(t *testing.T) {
	for _, test := range []struct {
		signed, query, operation string
		want                     bool
	}{
		{"a:read::T", "path=a", "read", true},
		{"a:write:root:T:1000", "path=a&username=root&signature_expiration=1000", "write", true},
		{"a:read::T", "path=a", "write", false},
		{"a:read::T", "path=b", "read", false},
		{"a:read::T", "path=a&path=b", "read", false},
		{"a:read::T", "path=a&username=root", "read", false},
		{"a:read::U", "path=a", "read", false},
		{"a:read::T:999", "path=a&signature_expiration=999", "read", false},
		{"a:read::T:999", "path=a&signature_expiration=1000", "read", false},
		{"a:read::T:999", "path=a", "read", false},
		{"a:write:root:read::T", "path=a&username=root:read:", "write", false},
	} {
		query, digest := Must(url.ParseQuery(test.query))(t), sha256.Sum256([]byte(test.signed))
		query.Set("signature", "v1_"+base64.RawStdEncoding.EncodeToString(digest[:]))
		signed, err := parseSignature(query, test.operation, time.Unix(1000, 0))
		Equal(t, fmt.Sprint(test), err == nil && !signed("other") && signed("T"), test.want)
	}
}

func TestABadCreateNamesItsFault(t *testing.T) {
	for body, cause := range map[string]string{
		`{"gpu": true}`:                     `does not support the option "gpu"`,
		`{"network": {"ipv7": 1}}`:          `"ipv7"`,
		`{"timeout": "long"}`:               "timeout has the wrong type",
		`{"timeout": -1}`:                   "timeout, in seconds, is -1",
		`{"memoryMB": 1}`:                   "memoryMB is 1",
		`{"mcp": {}}`:                       "mcp",
		`[]`:                                "the body has the wrong type",
		`{} {}`:                             "not JSON",
		strings.Repeat(" ", maxBodyBytes+1): "over the limit",
	} {
		var in newSandbox
		err := call{Request: httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)), w: httptest.NewRecorder()}.read(&in)
		if err == nil {
			_, err = in.translate()
		}
		Contains(t, "the refusal", fmt.Sprint(err), cause)
	}
}

func TestABadFilterIsRefused(t *testing.T) {
	for query, cause := range map[string]string{
		"state=running,dead": `"dead"`, "order=up": `"up"`, "startedAfter=monday": "startedAfter",
		"metadata=a%3D1%26a%3D2": "twice", "metadata=a%3D%25": "metadata must be", "metadata=a%3D%2525": "metadata must be",
	} {
		_, err := parseSearch(Must(url.ParseQuery(query))(t))
		Contains(t, query, fmt.Sprint(err), cause)
	}
}

func TestYurtsOwnRoutesTakeRequestsWithAKeyHeader(t *testing.T) {
	others := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) })
	handler := Handler(nil, controlplane.PreviewDomain{}, others, nil)
	for path, status := range map[string]int{"/api/v1/sandboxes": http.StatusTeapot, "/metrics": http.StatusTeapot, "/mcp": http.StatusTeapot, "/api-keys": http.StatusBadRequest} {
		r, w := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
		r.Header.Set(keyHeader, "a gateway's")
		handler.ServeHTTP(w, r)
		Equal(t, "the status of "+path, w.Code, status)
	}
}
