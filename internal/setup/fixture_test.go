package setup

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A fixture is an empty machine in a temporary directory. It has no package
// manager until a test gives it a fake one, and no tools but those passed in.
type fixture struct {
	*machine
	t        *testing.T
	progress strings.Builder
}

func newFixture(t *testing.T, tools ...tool) *fixture {
	t.Helper()
	t.Setenv("YURT_FIRECRACKER_DIR", "")
	// Not t.TempDir: other users must be able to reach it.
	root, err := os.MkdirTemp("/tmp", "yurt-setup-")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(root)) })
	must(t, os.Chmod(root, 0o755))
	return &fixture{t: t, machine: &machine{
		tools:      tools,
		root:       root,
		path:       []string{root + "/home/bin", root + "/path"},
		toolsDir:   root + "/opt/yurt/tools",
		privileged: true,
	}}
}

// catalogued returns a real tool. Its releases are dropped, so that no test can
// reach the makers' hosts; extra routes take their place.
func catalogued(name string, extra ...route) tool {
	t := catalog[slices.IndexFunc(catalog, func(t tool) bool { return t.name == name })]
	t.routes = slices.DeleteFunc(slices.Clone(t.routes), func(r route) bool {
		_, isRelease := r.(release)
		return isRelease
	})
	t.routes = append(t.routes, extra...)
	return t
}

func (f *fixture) write(path, content string, mode fs.FileMode) string {
	f.t.Helper()
	path = f.system(path)
	must(f.t, mkdirPublic(filepath.Dir(path)))
	must(f.t, os.WriteFile(path, []byte(content), mode))
	must(f.t, os.Chmod(path, mode))
	return path
}

func (f *fixture) link(path, target string) {
	f.t.Helper()
	path = f.system(path)
	must(f.t, mkdirPublic(filepath.Dir(path)))
	must(f.t, os.Symlink(target, path))
}

// program writes a shell script that logs its call, and in which `provide PATH`
// creates a program on the fixture.
func (f *fixture) program(path, script string) string {
	f.t.Helper()
	return f.write(path, `#!/bin/sh
root='`+f.root+`'
echo "${0##*/} $*" >>"$root/calls"
provide() { mkdir -p "$root${1%/*}" && echo '#!/bin/sh' >"$root$1" && chmod +x "$root$1"; }
`+script+"\n", 0o755)
}

func (f *fixture) calls() string {
	log, _ := os.ReadFile(f.system("/calls")) // absent until the first call
	return string(log)
}

func (f *fixture) setUp(p Purpose) error { return f.install(f.t.Context(), p, &f.progress) }

func (f *fixture) wantFound(name, want string) {
	f.t.Helper()
	if got, err := f.find(name); got != want || err != nil {
		f.t.Fatalf("find(%q) = %q, %v; want %q", name, got, err, want)
	}
}

func (f *fixture) wantNothingInstalled() {
	f.t.Helper()
	must(f.t, filepath.WalkDir(f.toolsDir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && entry.Name() != ".lock" {
			f.t.Errorf("%s was left behind", path)
		}
		return err
	}))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want one with %q", parts)
	}
	wantText(t, err.Error(), parts...)
}

func wantAbsent(t *testing.T, path string) {
	t.Helper()
	if _, err := os.Lstat(path); err == nil {
		t.Errorf("%s exists", path)
	}
}
