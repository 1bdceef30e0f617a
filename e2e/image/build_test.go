// Package image_test builds the host image with Packer, boots it in an emulated machine
// whose KVM works, and runs Firecracker sandboxes there under the image's own units.
package image_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/yurt-sandbox/yurt/e2e/testnet"
	"github.com/yurt-sandbox/yurt/internal/image"
	"github.com/yurt-sandbox/yurt/internal/packertest"
	"github.com/yurt-sandbox/yurt/internal/setup"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/internal/version"
)

var keep = flag.String("keep", "", "a directory that keeps the disks, so that a later run builds only those it lacks")

const workVariable = "YURT_TEST_IMAGE_WORK"

func work(name string) string { return filepath.Join(os.Getenv(workVariable), name) }

func deb() string { return filepath.Join(Root(), "dist", "yurt_"+version.Number+"_amd64.deb") }

func TestMain(m *testing.M) {
	flag.Parse()
	if os.Getenv("YURT_TEST_FLEET") == "" {
		fmt.Println("`make host-image-test` runs these")
		return
	}
	for _, program := range []string{"firecracker", "jailer"} {
		if _, err := setup.Find(program); err != nil {
			fmt.Printf("\n*** THE HOST IMAGE WAS NOT TESTED: there is no %s on PATH or in YURT_FIRECRACKER_DIR. ***\n", program)
			return
		}
	}
	// Only the making of the first disk has a network, for Debian's packages.
	err := Require()
	if err == nil && os.Getenv(workVariable) == "" {
		err = makeDebian()
	}
	if err == nil {
		err = testnet.Isolate()
	}
	code := 1
	if err == nil {
		code = m.Run()
	} else {
		fmt.Fprintln(os.Stderr, err)
	}
	if dir := os.Getenv(workVariable); *keep == "" && dir != "" {
		_ = os.RemoveAll(dir)
	}
	os.Exit(code)
}

// supply gives provision.sh a program by each of its ways: Packer uploads Firecracker,
// two are in a directory on the machine, and two are releases.
const supply = `
mkdir -p supplies/programs supplies/images upload
cp "$1" upload/
cp "$3" "$5" supplies/programs/
tar --create --gzip --dereference --file=supplies/jailer.tgz --directory="$(dirname "$2")" jailer
python3 -m zipfile --create supplies/consul.zip "$4"
shift 5
cp --recursive "$@" supplies/images/
`

func makeDebian() (err error) {
	dir := *keep
	if dir == "" {
		if dir, err = TempDir("yurt-image"); err != nil {
			return err
		}
	}
	if err := errors.Join(os.MkdirAll(dir, 0o755), os.Setenv(workVariable, dir)); err != nil {
		return err
	}
	if _, err := os.Stat(work("debian.raw")); err == nil {
		return nil
	}
	args := []string{"-ec", supply, "sh"}
	for _, program := range []string{"firecracker", "jailer", "nomad", "consul", "vault"} {
		path, err := setup.Find(program)
		if err != nil {
			return err
		}
		args = append(args, path)
	}
	entries, err := image.LoadAll(context.Background(), os.Stderr)
	if err != nil {
		return err
	}
	supplies := exec.Command("sh", append(args, entries...)...)
	debian := exec.Command(filepath.Join(Root(), "e2e/image/testdata/debian.sh"), dir)
	debian.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	for _, command := range []*exec.Cmd{supplies, debian} {
		command.Dir = dir
		if output, err := command.CombinedOutput(); err != nil {
			return fmt.Errorf("make a Debian disk: %w: %s", err, output)
		}
	}
	return nil
}

// buildImage returns the path of a raw disk.
func buildImage(t *testing.T) string {
	built := work("out/yurt.raw")
	if _, err := os.Stat(built); err == nil {
		return built
	}
	Must(setup.Find("qemu-img"))(t)
	templates := packertest.Templates(t)
	releases := Must(os.ReadFile(filepath.Join(templates, "releases.txt")))(t)
	for program, archive := range map[string]string{"jailer": "jailer.tgz", "consul": "consul.zip"} {
		sum := sha256.Sum256(Must(os.ReadFile(work("supplies/" + archive)))(t))
		releases = regexp.MustCompile(`(?m)^`+program+` .*$`).ReplaceAll(releases, fmt.Appendf(nil, "%s file:///srv/supplies/%s %x %[1]s", program, archive, sum))
	}
	Check(t, os.WriteFile(filepath.Join(templates, "releases.txt"), releases, 0o600))

	build := packertest.Command(t, "build", "-timestamp-ui", "-only=qemu.host", "-var=deb="+deb(), "-var=programs_dir="+work("upload"),
		`-var=environment={YURT_PROGRAMS_PATH="/srv/supplies/programs", YURT_IMAGES_DIR="/srv/supplies/images"}`,
		"-var=debian_image="+work("debian.raw"), "-var=debian_image_checksum=none",
		"-var=accelerator=tcg", "-var=cpus=1", "-var=format=raw", "-var=output_dir="+work("out"), templates)
	build.Stdout, build.Stderr = t.Output(), t.Output()
	build.SysProcAttr = diesWithTheTest()
	Check(t, build.Run())
	return built
}

// As the first process of a PID namespace, it takes its children with it.
func diesWithTheTest() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Cloneflags: syscall.CLONE_NEWPID}
}

// inspect runs a request of debugfs on a disk that has not been booted.
func inspect(t *testing.T, disk, request string) string {
	return string(Must(exec.Command(Must(setup.Find("debugfs"))(t), "-R", request, disk+"?offset=1048576").Output())(t))
}

func checkSealed(t *testing.T, disk string) {
	for _, c := range []struct{ request, present, absent string }{
		{"cat /etc/shadow", "vault:", "packer"},
		{"ls /etc", "shadow", "shadow-"},
		{"ls /home", "..", "packer"},
		{"ls /etc/sudoers.d", "README", "packer"},
		{"ls /etc/ssh", "sshd_config", "ssh_host_"},
		{"ls /etc/ssh/sshd_config.d", "..", "packer"},
		{"ls /var/lib/cloud", "..", "instance"},
		{"ls /var/lib/systemd", "catalog", "random-seed"},
		{"ls /var/lib", "yurt-gateway", "yurt "},
		{"ls /var/tmp", "..", "yurt-packer"},
	} {
		found := inspect(t, disk, c.request)
		Contains(t, c.request, found, c.present)
		if strings.Contains(found, c.absent) {
			t.Errorf("%s shows %q: %s", c.request, c.absent, found)
		}
	}
	Contains(t, "the machine id", inspect(t, disk, "stat /etc/machine-id"), "Size: 0\n")
}
