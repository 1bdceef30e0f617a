package guest

import (
	"cmp"
	"net"

	"github.com/yurt-sandbox/yurt/api/agent"
)

// thaw puts right what the guest missed while it was stopped, and only then lets its
// commands run. If the clock or the generator cannot be set, they stay frozen.
func (c call) thaw(thaw agent.Thaw) error {
	if err := cmp.Or(setClock(thaw.UnixNano), reseed(thaw.Entropy)); err != nil {
		return err
	}
	return c.commands.Thaw(thaw.UnixNano)
}

// inherit goes on past a failure. The workload is root and may have broken any of
// this, which is no reason to strand it.
func (c call) inherit(inherit agent.Inherit) {
	_, _ = reseed(inherit.Entropy), setClock(inherit.UnixNano)
	if inherit.Name != nil {
		c.commands.SetEnv(inherit.Env)
		c.commands.ExpectNoReaders()
		_ = rename(*inherit.Name)
	}
	_ = resetConnections(c.host.RemoteAddr().(*net.TCPAddr))
	_ = resetContainerConnections()
}
