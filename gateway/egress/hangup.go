package egress

import (
	"context"
	"net/http"
	"time"

	"github.com/yurt-sandbox/yurt/internal/beacon"
)

// halfClosePatience is how long a reply may pause once the guest has ended its side.
// Until something is written, a guest that has left looks like one that is listening.
const halfClosePatience = 3 * time.Second

// untilHangUp is the request's context, except that it outlasts a half-close for as
// long as the reply keeps coming. net/http takes any end of input for a hang-up.
func (c *webConn) untilHangUp(in *http.Request) (context.Context, context.CancelFunc) {
	if in.ProtoMajor != 1 {
		return context.WithCancel(in.Context())
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(in.Context()))
	stop := context.AfterFunc(in.Context(), func() {
		defer cancel()
		defer context.AfterFunc(c.guest.life, cancel)()
		for replying := c.saidAll.Load(); replying && ctx.Err() == nil; {
			before := c.guest.writeEdges.Load()
			beacon.Sleep(ctx, halfClosePatience)
			replying = before%2 == 1 || c.guest.writeEdges.Load() != before
		}
	})
	return ctx, func() { stop(); cancel() }
}
