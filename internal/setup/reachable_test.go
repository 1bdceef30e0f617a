package setup

import (
	"os"
	"testing"
)

func TestReachable(t *testing.T) {
	f := newFixture(t)
	f.write("/open/program", "", 0o755)
	f.write("/open/data", "", 0o644)
	f.write("/open/secret", "", 0o640)
	f.write("/open/owner-runs", "", 0o744)
	f.write("/unlisted/program", "", 0o755)
	f.write("/private/sub/program", "", 0o755)
	f.link("/open/relative", "../unlisted/program")
	f.link("/open/absolute", f.system("/open/program"))
	f.link("/open/inward", "../private/sub")
	f.link("/private/outward", "../open/program")
	f.link("/open/via-private", "../private/outward")
	f.link("/open/loop", "loop")
	f.link("/open/dangling", "gone")
	must(t, os.Chmod(f.system("/unlisted"), 0o711))
	must(t, os.Chmod(f.system("/private"), 0o750))
	t.Chdir(f.root)

	for path, want := range map[string]bool{
		"open/program":            true,
		"open/data":               true,
		"open/relative":           true,
		"open/absolute":           true,
		"unlisted":                true,
		"unlisted/program":        true,
		"open/secret":             false,
		"open/owner-runs":         false,
		"open/program/below":      false,
		"open/inward/program":     false,
		"open/via-private":        false,
		"open/loop":               false,
		"open/dangling":           false,
		"private":                 false,
		"private/sub/program":     false,
		"private/outward":         false,
		"private/../open/program": false,
	} {
		for _, path := range []string{path, f.root + "/" + path} {
			if got := Reachable(path); got != want {
				t.Errorf("Reachable(%q) = %t", path, got)
			}
		}
	}
}
