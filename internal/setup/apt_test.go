package setup

import (
	"os"
	"strings"
	"testing"
)

func TestAptUpdatesOnceAndToleratesABrokenSource(t *testing.T) {
	f := newFixture(t, catalogued("ip"), catalogued("virtiofsd"))
	f.program("/path/apt-get", `echo chatter
[ "$DEBIAN_FRONTEND" = noninteractive ] || exit 1
case "$*" in
*--no-install-recommends*iproute2) provide /usr/sbin/ip ;;
*qemu-system-common) provide /usr/lib/qemu/virtiofsd ;;
*) exit 100 ;;
esac`)
	must(t, f.setUp(Test))
	f.wantFound("ip", f.system("/usr/sbin/ip"))
	f.wantFound("virtiofsd", f.system("/usr/lib/qemu/virtiofsd"))
	if n := strings.Count(f.calls(), "apt-get update"); n != 1 {
		t.Errorf("updated %d times", n)
	}
	if strings.Contains(f.progress.String(), "chatter") {
		t.Errorf("apt's output was shown:\n%s", &f.progress)
	}
}

func TestAptWaitsForItsLock(t *testing.T) {
	f := newFixture(t, catalogued("ip"))
	f.program("/path/apt-get", `[ "$1" = update ] && exit
mkdir "$root/tried" && { echo "E: Could not get lock /var/lib/dpkg/lock-frontend"; exit 100; }
provide /usr/sbin/ip`)
	must(t, f.setUp(Run))
	wantText(t, f.progress.String(), "Waiting")
}

func TestAptFailureShowsOnlyTheTail(t *testing.T) {
	f := newFixture(t, catalogued("ip"))
	f.program("/path/apt-get", `seq -f "$1-%g." 100; exit 100`)
	err := f.setUp(Run)
	wantError(t, err, "install-100.", "update-100.")
	if strings.Contains(err.Error(), "install-1.") {
		t.Errorf("the whole output is in the error:\n%v", err)
	}
}

func TestAptSuccessIsNotTakenOnTrust(t *testing.T) {
	f := newFixture(t, catalogued("ip"))
	f.program("/path/apt-get", "")
	wantError(t, f.setUp(Run), "left no usable ip")
}

func TestAptUnpackLeavesTheSystemAlone(t *testing.T) {
	for _, dir := range []string{"/bin", "/usr/bin", "/usr/sbin"} {
		busybox := catalogued("busybox")
		busybox.vet = nil
		f := newFixture(t, busybox)
		f.program("/path/apt-get", `[ "$1" = download ] && touch "$2_1_amd64.deb"`)
		f.program("/path/dpkg-deb", `provide "${3#"$root"}`+dir+`/busybox"`)
		must(t, f.setUp(Bench))
		f.wantFound("busybox", f.binDir()+"/busybox")
	}
}

func TestPostgresIsInstalledWithoutACluster(t *testing.T) {
	f := newFixture(t, catalogued("postgresql"))
	f.write(createClusterConf, "include_dir '/etc/postgresql-common/createcluster.d'\n", 0o644)
	f.program("/path/micromamba", "exit 1")
	f.program("/path/apt-get", `grep -qx 'create_main_cluster = false' "$root"/etc/postgresql-common/createcluster.d/*.conf || exit
provide /usr/lib/postgresql/15/bin/postgres; provide /usr/lib/postgresql/15/bin/initdb`)
	must(t, f.setUp(Run))
	f.wantFound("initdb", f.system("/usr/lib/postgresql/15/bin/initdb"))
	wantAbsent(t, f.system(noClusterDropIn))
	if strings.Contains(f.calls(), "micromamba") {
		t.Error("conda was tried though apt works")
	}
}

func TestExistingPostgresSetUpIsLeftToItself(t *testing.T) {
	for _, existing := range []string{"/etc/postgresql/15/main/postgresql.conf", createClusterConf} {
		f := newFixture(t, catalogued("postgresql"))
		f.write(existing, "ssl = on\n", 0o644)
		f.program("/path/apt-get", "")
		f.program("/path/micromamba", `provide "${4#"$root"}/bin/postgres"; provide "${4#"$root"}/bin/initdb"`)
		must(t, f.setUp(Run))
		f.wantFound("initdb", f.toolsDir+"/conda/postgresql/bin/initdb")
		if strings.Contains(f.calls(), "apt-get") {
			t.Errorf("apt ran despite %s", existing)
		}
		if conf, _ := os.ReadFile(f.system(existing)); string(conf) != "ssl = on\n" {
			t.Errorf("%s became %q", existing, conf)
		}
	}
}
