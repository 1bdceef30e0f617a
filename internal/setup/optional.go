package setup

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// retryAfter spares a machine with no way out from waiting on every start.
const retryAfter = 24 * time.Hour

// obstacle is empty if t is worth trying for. Otherwise it says what the user
// would have to do first.
func (m *machine) obstacle(t tool, p Purpose) string {
	switch {
	case !t.optional():
		return ""
	// Tests nest the hypervisor inside an emulated CPU that has the extensions.
	case t.needsVirtualization && !p.includes(Test) && !m.hasVirtualization():
		return "use a machine with hardware virtualization (the vmx or svm CPU flag)"
	case m.noDownloads:
		return "unset YURT_NO_DOWNLOADS"
	case m.failedRecently(t):
		return "remove " + m.failureNote(t)
	}
	return ""
}

func (m *machine) failureNote(t tool) string {
	return filepath.Join(m.toolsDir, t.name+".failed")
}

func (m *machine) failedRecently(t tool) bool {
	info, err := os.Stat(m.failureNote(t))
	// Abs, so that a note from a clock that ran far ahead does not last for ever.
	return err == nil && time.Since(info.ModTime()).Abs() < retryAfter
}

// doWithout tells the user that the optional t could not be had, and remembers it.
func (in *installer) doWithout(t tool, cause error) {
	reason := strings.Join(strings.Fields(cause.Error()), " ")
	retry := "run `yurt setup`"
	if os.WriteFile(in.failureNote(t), []byte(reason+"\n"), 0o600) == nil {
		_ = os.Chmod(in.failureNote(t), 0o644) // only its date matters
		retry = fmt.Sprintf("remove %s and %s", in.failureNote(t), retry)
	}
	in.say("No %s, so %s (%s). To retry, %s.", t.name, t.fallback, reason, retry)
}
