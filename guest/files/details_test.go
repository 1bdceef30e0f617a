package files

import (
	"fmt"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/api/agent"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestLabelsGoWithTheContent(t *testing.T) {
	f := newFolder(t)
	labels := func() string {
		return fmt.Sprint(f.must("a", agent.File{Verb: agent.FileStat, Detail: true}).Entries[0].Labels)
	}
	f.must("a", agent.File{Verb: agent.FileWrite, Last: true, Labels: agent.Labels{"kind": "note", "empty": ""}})
	Check(t, unix.Setxattr(f.at("a"), "user.other", []byte("1"), 0))
	Check(t, unix.Setxattr(f.at("a"), "user.e2b.direct", []byte("2"), 0))
	Equal(t, "the labels", labels(), "map[direct:2 empty: kind:note]")
	f.must("a", agent.File{Verb: agent.FileWrite, Last: true})
	Equal(t, "those of the next write", labels(), "map[]")
}
