package dist_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/internal/version"
)

// publish makes a repository of the checkout's tracked files as they are now, so that
// uncommitted changes are tested. The checkout is often another user's.
const publish = `
printf '[safe]\ndirectory = *\n[user]\nname = Test\nemail = test@localhost\n' >gitconfig
git init -q origin
git -C "$1" ls-files -z | tar -c -C "$1" --null --ignore-failed-read -T - | tar -x -C origin --no-same-owner
git -C origin add -A
git -C origin commit -qm Test
git clone -q "file://$TOP/origin" clone
make -C clone dist
`

func TestDistribution(t *testing.T) {
	sh(t, publish, Root())
	t.Run("is the same bytes from another clone, user, umask and time", func(t *testing.T) {
		sh(t, `umask 077; git clone -q "file://$TOP/origin" 'other clone'; cd 'other clone'
			mkdir -p terraform; echo secret >terraform/terraform.tfstate; TZ=Asia/Tokyo unshare --map-user=1234 --map-group=1234 make dist
			cd dist; sha256sum --check SHA256SUMS`)
		sums := sh(t, "cat clone/dist/SHA256SUMS")
		Equal(t, "the checksums", sh(t, "cat other*/dist/SHA256SUMS"), sums)
		Equal(t, "the number of files", strings.Count(sums, "yurt_"+version.Number), 2)
	})
	t.Run("runs from a clone", func(t *testing.T) {
		sh(t, "make -C clone build")
		up(t, "clone/bin/yurt")
	})
	t.Run("runs from the archive", func(t *testing.T) {
		sh(t, "tar -xf clone/dist/yurt_${VERSION}_linux_amd64.tar.gz; cd yurt; ls LICENSE docs/install.md jobs/pool.nomad.hcl monitoring/alerts.yml packer/provision.sh terraform")
		Equal(t, "its Go files", sh(t, "find yurt -name '*.go'"), "")
		up(t, "yurt/yurt")
		_, err := try("rm yurt/nomad-driver-yurt; yurt/yurt up")
		Contains(t, "the error without the driver", fmt.Sprint(err), "unpack the whole archive")
	})
	t.Run("runs from the package, through an upgrade and a purge", checkPackage)
}

func checkPackage(t *testing.T) {
	const deb = "clone/dist/yurt_${VERSION}_amd64.deb"
	// The machine need not have got its programs from apt.
	sh(t, "dpkg --install --force-depends "+deb)
	Equal(t, "what dpkg finds changed", sh(t, "dpkg --verify yurt"), "")
	Equal(t, "the accounts", sh(t, "id -u yurt-host yurt-gateway yurt-control | xargs"), "899999001 899999002 899999003")
	Equal(t, "the directories", sh(t, "stat -c %U:%a /run/yurt /var/lib/yurt-gateway | xargs"), "root:755 yurt-gateway:700")
	sh(t, "[ ! -e /run/upper/var/lib/yurt ]")
	Equal(t, "the units", sh(t, "systemctl is-enabled yurt yurt-machine | xargs"), "disabled disabled")
	Equal(t, "systemd's complaints", sh(t, "systemd-analyze verify --man=no --recursive-errors=no yurt.service yurt-machine.service 2>&1"), "")

	t.Run("prepares a host", checkMachine)

	up(t, "/usr/bin/yurt")
	_, err := try(`yurt machine prepare --data-dir "$TOP/state/vms"`)
	Contains(t, "the error of preparing a stack's directory", fmt.Sprint(err), "belongs to the one-machine stack")
	id := sh(t, "yurt create")
	sh(t, "yurt exec -d $1 -- sleep 4242", id)
	const sleeper = `yurt exec $1 -- pgrep -fx 'sleep 4242'`
	const hypervisor = `grep -l $1 state/vms/slots/*/slot.json | xargs python3 -c 'import json, sys; print(json.load(open(sys.argv[1]))["process"])'`
	process, vm := sh(t, sleeper, id), sh(t, hypervisor, id)

	sh(t, `cd other*; sed -i 's/Number = ".*"/Number = "99.0.0-rc.1"/' internal/version/version.go; make dist
		echo YURT_UP_OPTIONS=--mine >/etc/default/yurt; dpkg --install --force-depends dist/*.deb`)
	Equal(t, "the package's version", sh(t, "dpkg-query -Wf '${Version}' yurt"), "99.0.0~rc.1")
	Equal(t, "the settings", sh(t, "cat /etc/default/yurt"), "YURT_UP_OPTIONS=--mine")
	sh(t, "yurt up")
	Equal(t, "the stack's version", sh(t, "state/bin/yurt --version"), "yurt version 99.0.0-rc.1")
	Equal(t, "the process after an upgrade", sh(t, sleeper, id), process)
	Equal(t, "the VM after an upgrade", sh(t, hypervisor, id), vm)

	sh(t, "yurt down; touch /var/lib/yurt-gateway/event; systemctl enable yurt-machine; dpkg --purge yurt")
	sh(t, "[ ! -e /usr/lib/yurt ]; [ ! -L /etc/systemd/system/nomad.service.requires/yurt-machine.service ]")
	sh(t, "dpkg --install --force-depends "+deb+"; yurt up; ls /var/lib/yurt-gateway/event")
	Equal(t, "the process after a purge", sh(t, sleeper, id), process)
}

func checkMachine(t *testing.T) {
	vms := filepath.Join(top, "host/vms")
	t.Cleanup(func() { sh(t, `! mountpoint -q "$1" || umount "$1"; rm -r host`, vms) })
	const prepare = `yurt machine prepare --data-dir "$1" --plugin-dir host/plugins; stat -c %i host/plugins/* "$1"/boot/* "$1"/templates/*/*`
	Equal(t, "the files after a second run", sh(t, prepare, vms), sh(t, prepare, vms))
	Equal(t, "the templates", sh(t, `ls "$1/templates" | xargs`, vms), "base code-interpreter-v1 scratch")
	sh(t, `cp --reflink=always "$1/boot/vmlinux" "$1/copy"; cmp host/plugins/* /usr/lib/yurt/nomad-driver-yurt; yurt machine park --data-dir "$1"`, vms)

	for arguments, complaint := range map[string]string{
		`prepare --data-dir vms`:                        "must be an absolute path",
		`prepare --data-dir "$1" --device "$TOP/clone"`: "is not a block device",
		`park --data-dir "$1" --cgroup .`:               "must be a relative path",
	} {
		_, err := try("yurt machine "+arguments, vms)
		Contains(t, "the error", fmt.Sprint(err), complaint)
	}
}
