package archive

import (
	"testing"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestOwnBytesLeaveOutTheTemplateAndNotTheParent(t *testing.T) {
	s, _ := newStore(page)
	base, own := noise(1, 2*page), noise(2, page)
	template := saveDisk(t, s, Templates(), "base", memoryFile(t, base), Local{})
	parent := saveDisk(t, s, acme, "parent", memoryFile(t, base, own, own, make([]byte, page)), template)
	child := saveDisk(t, s, acme, "child", memoryFile(t, base, own, noise(3, 100)), parent)
	Equal(t, "the parent's, with a repeat and zeros", parent.Manifest.OwnBytes(), page)
	Equal(t, "the child's", child.Manifest.OwnBytes(), page+100)
}
