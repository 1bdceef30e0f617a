package setup

import (
	"os"
	"slices"
	"testing"
)

func TestSearchOrder(t *testing.T) {
	f := newFixture(t, catalogued("firecracker"))
	t.Setenv("YURT_FIRECRACKER_DIR", f.system("/chosen"))
	for _, dir := range []string{"/usr/libexec", "/usr/sbin", "/opt/yurt/tools/bin", "/path", "/chosen"} {
		f.wantFound("jailer", f.program(dir+"/jailer", ""))
	}
}

func TestFindIgnoresWhatIsNotAProgram(t *testing.T) {
	f := newFixture(t, catalogued("nomad"))
	f.write("/path/nomad", "", 0o644)
	f.write("/usr/bin/nomad/file", "", 0o755)
	f.link("/usr/sbin/nomad", "gone")
	f.program("/cwd/nomad", "")
	t.Chdir(f.system("/cwd"))
	f.path = append(f.path, ".", "")
	_, err := f.find("nomad")
	wantError(t, err, "nomad: not installed; run `yurt setup`")
}

func TestUnreachableCopyIsPassedOver(t *testing.T) {
	f := newFixture(t, catalogued("nomad"), catalogued("mount"))
	private, mount := f.program("/home/bin/nomad", ""), f.program("/home/bin/mount", "")
	must(t, os.Chmod(f.system("/home"), 0o700))

	finding := f.check(Run)[0]
	wantText(t, finding.Problem, private, "unprivileged")
	wantText(t, finding.Fix, "yurt setup")
	if finding.Path != "" || len(f.pending(Run)) != 1 {
		t.Errorf("the private copy counts: %+v", finding)
	}
	f.wantFound("mount", mount) // only root runs it
	f.wantFound("nomad", f.program("/usr/bin/nomad", ""))
}

func TestPostgresComesFromOneDirectory(t *testing.T) {
	f := newFixture(t, catalogued("postgresql"))
	wantVersion := func(version string) {
		t.Helper()
		for _, name := range []string{"postgres", "initdb"} {
			f.wantFound(name, f.system("/usr/lib/postgresql/"+version+"/bin/"+name))
		}
	}
	f.program("/usr/lib/postgresql/17/bin/postgres", "")
	_, err := f.find("postgres")
	wantError(t, err, "no initdb beside it")

	for _, version := range []string{"9.6", "14", "16"} {
		f.program("/usr/lib/postgresql/"+version+"/bin/postgres", "")
		f.program("/usr/lib/postgresql/"+version+"/bin/initdb", "")
	}
	wantVersion("16")

	f.link("/path/postgres", "../usr/lib/postgresql/14/bin/postgres")
	f.link("/path/initdb", "../usr/lib/postgresql/9.6/bin/initdb")
	wantVersion("14")
}

func TestKeyringIsAFile(t *testing.T) {
	f := newFixture(t, catalogued("debian-archive-keyring"))
	_, err := f.find("debian-archive-keyring")
	wantError(t, err, "yurt setup")
	f.wantFound("debian-archive-keyring", f.write("/usr/share/keyrings/debian-archive-keyring.gpg", "key", 0o644))
}

func TestPurposes(t *testing.T) {
	f := newFixture(t, catalogued("nomad"), catalogued("runc"), catalogued("shellcheck"), catalogued("packer"))
	for purpose, want := range map[Purpose][]string{
		Run:   {"nomad"},
		Bench: {"nomad", "runc"},
		Test:  {"nomad", "runc", "shellcheck"},
		Fleet: {"nomad", "runc", "shellcheck", "packer"},
	} {
		var got []string
		for _, finding := range f.check(purpose) {
			got = append(got, finding.Name)
		}
		if !slices.Equal(got, want) {
			t.Errorf("purpose %d needs %v, want %v", purpose, got, want)
		}
	}
	wantAbsent(t, f.toolsDir)
}

func TestEveryToolIsMissingFromAnEmptyMachine(t *testing.T) {
	for _, listed := range catalog {
		if f := newFixture(t, catalogued(listed.name)); f.locateAll(listed) == nil {
			t.Errorf("%s counts as installed", listed.name)
		}
	}
}
