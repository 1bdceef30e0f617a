package tarball

import (
	"archive/tar"
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func shell(t testing.TB, dir, script string) string {
	t.Helper()
	command := exec.Command("sh", "-ec", script)
	command.Dir = dir
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return string(output)
}

const describe = `find . -printf '%p %y %m %U:%G %n %l\n' | sort; find . ! -type l -printf '%p %T@\n' | sort; find . -type f | sort | xargs -d '\n' cat`

var trusting = Options{Owner: func(uid, gid int) (int, int) { return uid, gid }, Privileged: true}

func TestAFolderSurvivesWhicheverSideIsGNUTar(t *testing.T) {
	source := t.TempDir()
	shell(t, source, `mkdir -p 'a b/é' empty; echo one >'a b/é/x y'; ln 'a b/é/x y' hard; ln -s /nowhere dangling; ln -s 'a b' near
		echo two >"$(printf 'not\377utf8')"; echo three >$(printf '%0200d' 1); echo four >tool
		chown -h 1234:5678 tool dangling empty; chmod 4755 tool; chmod 555 'a b'; chmod 1777 empty`)
	want := shell(t, source, describe)

	var ours bytes.Buffer
	Check(t, Pack(&ours, source))
	theirs := shell(t, source, "tar -c --format=pax .")
	for name, packed := range map[string]string{"ours": ours.String(), "theirs": theirs} {
		target := filepath.Join(t.TempDir(), "new")
		Check(t, Unpack(strings.NewReader(packed), target, trusting))
		Equal(t, "what comes of "+name, shell(t, target, describe), want)
	}
	target := t.TempDir()
	Check(t, os.WriteFile(target+".tar", ours.Bytes(), 0o600))
	Equal(t, "what GNU tar makes of ours", shell(t, target, "tar -xpf ../$(basename $PWD).tar 2>&-; "+describe), want)
}

func tarOf(t testing.TB, headers ...tar.Header) []byte {
	var packed bytes.Buffer
	out := tar.NewWriter(&packed)
	for _, header := range headers {
		if header.Typeflag == 0 {
			header.Size = 4
		}
		Check(t, out.WriteHeader(&header))
		Must(out.Write([]byte("evil")[:header.Size]))(t)
	}
	Check(t, out.Close())
	return packed.Bytes()
}

// unpackBeside fails the test if anything changes outside the target.
func unpackBeside(t *testing.T, pack func(outside string) []byte) (target string, err error) {
	top := t.TempDir()
	outside, target := filepath.Join(top, "outside"), filepath.Join(top, "target")
	shell(t, top, "mkdir outside target; echo safe >outside/file; ln -s ../outside target/planted; ln outside/file target/linked")
	const look = `ls; find outside -printf '%p %m %U %T@\n'; cat outside/file`
	before := shell(t, top, look)
	err = Unpack(bytes.NewReader(pack(outside)), target, Options{Owner: trusting.Owner})
	Equal(t, "what is outside", shell(t, top, look), before)
	return target, err
}

func hostile(outside string) map[string][]tar.Header {
	link := func(kind byte, name, to string) tar.Header {
		return tar.Header{Typeflag: kind, Name: name, Linkname: to, Uid: 7}
	}
	return map[string][]tar.Header{
		"refused: dots":                   {{Name: "../outside/file"}},
		"refused: dots further on":        {{Name: "a/../../outside/new"}},
		"refused: through its own link":   {link(tar.TypeSymlink, "l", outside), {Name: "l/file"}},
		"refused: through a chain":        {link(tar.TypeSymlink, "a", "."), link(tar.TypeSymlink, "b", "a/.."), {Name: "b/outside/file"}},
		"refused: through a link there":   {{Name: "planted/file"}},
		"refused: a hard link":            {link(tar.TypeLink, "h", "../outside/file")},
		"refused: a hard link by a link":  {link(tar.TypeLink, "h", "planted/file")},
		"refused: a folder that's a link": {{Typeflag: tar.TypeDir, Name: "planted", Mode: 0o777}},
		"an absolute name":                {{Name: outside + "/file"}},
		"over its own link":               {link(tar.TypeSymlink, "l", outside+"/file"), {Name: "l"}},
		"over a hard link there":          {{Name: "linked", Mode: 0o777}},
	}
}

func TestAHostileTarWritesNothingOutside(t *testing.T) {
	for name := range hostile("") {
		t.Run(name, func(t *testing.T) {
			_, err := unpackBeside(t, func(outside string) []byte { return tarOf(t, hostile(outside)[name]...) })
			Equal(t, "whether it is refused", err != nil, strings.HasPrefix(name, "refused"))
		})
	}
}

func TestAnUntrustedTarGainsNoPrivilege(t *testing.T) {
	target, err := unpackBeside(t, func(string) []byte {
		return tarOf(t, tar.Header{Name: "shell", Mode: 0o6755}, tar.Header{Typeflag: tar.TypeBlock, Name: "disk"}, tar.Header{Typeflag: tar.TypeDir, Name: ".", Mode: 0o777},
			tar.Header{Typeflag: tar.TypeSymlink, Name: "self", Linkname: "."}, tar.Header{Typeflag: tar.TypeDir, Name: "self", Mode: 0o777})
	})
	Check(t, err)
	Equal(t, "what is there", shell(t, target, "stat -c '%n %a' . shell; test ! -e disk"), ". 755\nshell 755\n")
}

func TestOnlyATrustedTarMayBeSparse(t *testing.T) {
	for _, format := range []string{"gnu", "pax"} {
		packed := shell(t, t.TempDir(), "truncate -s 1M holes; tar -cS --format="+format+" holes")
		Equal(t, "whether "+format+" is refused", errors.Is(Unpack(strings.NewReader(packed), t.TempDir(), Options{}), ErrMalformed), true)
		Check(t, Unpack(strings.NewReader(packed), t.TempDir(), trusting))
	}
}

func TestFoldersThatATarOnlyImpliesGetItsOwner(t *testing.T) {
	target := filepath.Join(t.TempDir(), "new")
	Check(t, Unpack(bytes.NewReader(tarOf(t, tar.Header{Name: "a/b"})), target, Options{Owner: func(int, int) (int, int) { return 7, 7 }}))
	Equal(t, "the owners", shell(t, target, "stat -c %u . a a/b"), "7\n7\n7\n")
}

func TestATarThatIsCutShortLeavesTheOldFile(t *testing.T) {
	target, err := unpackBeside(t, func(string) []byte { return tarOf(t, tar.Header{Name: "linked"})[:514] })
	Equal(t, "whether it is called malformed", errors.Is(err, ErrMalformed), true)
	Equal(t, "what is there", shell(t, target, "ls -A; cat linked"), "linked\nplanted\nsafe\n")
}

func FuzzUnpack(f *testing.F) {
	for _, headers := range hostile("../outside") {
		f.Add(tarOf(f, headers...))
	}
	f.Fuzz(func(t *testing.T, packed []byte) { _, _ = unpackBeside(t, func(string) []byte { return packed }) })
}
