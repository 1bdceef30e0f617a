package buildcontext

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/api/agent"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

// index takes NAME=CONTENT, NAME>TARGET and NAME/.
func index(t *testing.T, entries ...string) *Context {
	var packed bytes.Buffer
	out := tar.NewWriter(&packed)
	for i, e := range entries {
		name, content, _ := strings.Cut(e, "=")
		header := &tar.Header{Size: int64(len(content)), Mode: 0o644, Uid: 1000 + i, ModTime: time.Unix(int64(i), 0)}
		if header.Name, header.Linkname, _ = strings.Cut(name, ">"); header.Linkname != "" {
			header.Typeflag = tar.TypeSymlink
		}
		Check(t, out.WriteHeader(header))
		Must(io.WriteString(out, content))(t)
	}
	Check(t, out.Close())
	return Must(Index(func() io.Reader { return bytes.NewReader(packed.Bytes()) }))(t)
}

func TestASourceSelectsAsInDocker(t *testing.T) {
	c := index(t, "./", "./a.go=A", "b.go=B", "src/", "src/c.go=C", "src/deep/d=D", "srcs=S", "[x]=X", "link>src/c.go", "dir>src", "loop>loop", "../up=U")
	for pattern, want := range map[string]string{
		"/a.go": "!a.go=A", "/*.go": "!a.go=A !b.go=B", "/src": ".= c.go=C deep/d=D", "/src/deep": "d=D", "/s*": ".= c.go=C deep/d=D !srcs=S", "/*/*.go": "!c.go=C",
		"/link": "!link=C", "/dir/deep/d": "!d=D", "/loop": "!loop=", "/[x]": "![x]=X", "/none*": "", "/up": "!up=U",
		"/": ".= a.go=A b.go=B src= src/c.go=C src/deep/d=D srcs=S [x]=X link= dir= loop= up=U",
	} {
		var packed bytes.Buffer
		Check(t, Must(c.Select(pattern))(t).Write(&packed))
		var got []string
		in := tar.NewReader(&packed)
		for header, err := in.Next(); err == nil; header, err = in.Next() {
			Equal(t, "the owner", header.Uid, 0)
			got = append(got, fmt.Sprintf("%s%s=%s", strings.Repeat("!", len(header.PAXRecords[agent.WholeFileRecord])), header.Name, Must(io.ReadAll(in))(t)))
		}
		Equal(t, pattern, strings.Join(got, " "), want)
	}
	_, err := c.Select("/sr")
	Contains(t, "the error", fmt.Sprint(err), `has no "sr"`)
}

func TestADigestFollowsWhatIsCopiedAndNothingElse(t *testing.T) {
	digest := func(entries ...string) string { return Must(index(t, entries...).Select("/src"))(t).Digest() }
	first := digest("src/a=1", "src/b=2")
	Equal(t, "with other files, times, owners and order", digest("other=3", "src/b=2", "src/a=1"), first)
	for _, changed := range [][]string{{"src/a=1", "src/b=3"}, {"src/a=1", "src/c=2"}, {"src/a=1"}, {"src/a=1", "src/b>2"}} {
		Equal(t, fmt.Sprint("whether it is the same for ", changed), digest(changed...) == first, false)
	}
}

func TestAnArchiveIsNoticedOnlyWhereItIsNamed(t *testing.T) {
	c := index(t, "dir/a.tar.gz=x", "plain.gz=x")
	for pattern, want := range map[string]string{"/dir": "", "/dir/*": "dir/a.tar.gz", "/plain.gz": ""} {
		Equal(t, pattern, Must(c.Select(pattern))(t).Archive, want)
	}
}
