package trust

import (
	"bytes"
	"errors"
	"os"

	"github.com/yurt-sandbox/yurt/api/agent"
)

// Rehearse adds a made-up root to stores of its own on the same disk, and removes them.
// A real call then finds its pages resident and, under emulation, its code translated.
func (s *Stores) Rehearse() error {
	top, err := os.MkdirTemp(s.top, ".yurt-rehearsal")
	if err != nil {
		return err
	}
	madeUp := func(text string) []byte { return certificate(bytes.Repeat([]byte(text), 100)).pem() }
	stores := &Stores{top: top}
	if err = replace(stores.path(bundlePaths[0]), madeUp("public"), 0o644); err == nil {
		stores.prepared = stores.survey()
		err = stores.Apply(agent.Trust{Root: string(madeUp("gateway"))}, func(map[string]string) {})
	}
	return errors.Join(err, os.RemoveAll(top))
}
