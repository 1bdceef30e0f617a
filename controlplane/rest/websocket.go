package rest

import (
	"net/http"
	"strings"

	"github.com/gorilla/websocket"

	"github.com/yurt-sandbox/yurt/controlplane/edge"
)

// A browser cannot give a WebSocket a header, so it offers its key as a subprotocol, which
// unlike a query is in no proxy's log. It also offers socketProtocol, for the answer to name.
const (
	socketProtocol = "yurt"
	keyProtocol    = "yurt.key."
)

func keyOf(r *http.Request) string {
	for _, protocol := range websocket.Subprotocols(r) {
		if key, ok := strings.CutPrefix(protocol, keyProtocol); ok {
			return key
		}
	}
	return edge.Bearer(r.Header)
}

// newUpgrader calls refuse, and writes nothing itself, for a request that is no handshake.
func newUpgrader(refuse func()) *websocket.Upgrader {
	return &websocket.Upgrader{
		Subprotocols: []string{socketProtocol},
		// A browser never sends a key unasked, so the origin proves nothing.
		CheckOrigin: func(*http.Request) bool { return true },
		Error:       func(http.ResponseWriter, *http.Request, int, error) { refuse() },
	}
}
