package guest

import (
	"sync"
	"time"

	"github.com/yurt-sandbox/yurt/api/agent"
)

// file neither starts nor answers while the guest is frozen. A change that the host
// has heard of is therefore in any snapshot that follows, even one of the disk alone.
func (c call) file(file agent.File, data []byte) (any, error) {
	c.commands.AwaitThaw()
	defer c.commands.AwaitThaw()

	var sending sync.Mutex
	answered := false
	send := func(frame agent.Frame) (err error) {
		sending.Lock()
		defer sending.Unlock()
		if !answered {
			_, err = c.host.Write(frame)
		}
		return err
	}
	// Removing or walking a large tree can outlast the host's patience with silence.
	var keepalive func()
	keepalive = func() {
		if send(agent.JSONFrame(agent.KindKeepalive, nil)) == nil {
			sending.Lock()
			defer sending.Unlock()
			if !answered {
				time.AfterFunc(agent.KeepaliveInterval, keepalive)
			}
		}
	}
	defer time.AfterFunc(agent.KeepaliveInterval, keepalive).Stop()
	defer func() {
		sending.Lock()
		defer sending.Unlock()
		answered = true
	}()
	return c.files.Serve(file, data, send)
}
