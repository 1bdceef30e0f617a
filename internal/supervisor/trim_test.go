package supervisor

import (
	"os"
	"syscall"
	"testing"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestWhatIsCutFromALogStaysItsOwners(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("giving a file away needs root")
	}
	s := &Supervisor{dirs: Dirs{Logs: t.TempDir(), LogOwner: 904_000_000}}
	path := s.dirs.LogPath("control")
	Check(t, os.WriteFile(path, nil, 0o600))
	Check(t, os.Truncate(path, maxLogBytes))
	s.trimLog("control")
	Equal(t, "the log's size", Must(os.Stat(path))(t).Size(), 0)
	kept := Must(os.Stat(path + ".1"))(t)
	Equal(t, "the copy's size", kept.Size(), maxLogBytes)
	Equal(t, "the copy's mode", kept.Mode(), 0o600)
	Equal(t, "the copy's owner", int(kept.Sys().(*syscall.Stat_t).Uid), s.dirs.LogOwner)
}
