package guest

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/api/agent"
)

// assume makes a guest distinct from the others restored from its snapshot.
func assume(identity agent.Identity) error {
	if err := cmp.Or(setClock(identity.UnixNano), reseed(identity.Entropy), takeName(identity.Name)); err != nil {
		return err
	}
	return overwrite("/etc/hosts", "127.0.0.1 localhost\n"+hostsLine(identity.Hostname)+"::1 localhost ip6-localhost ip6-loopback\n")
}

func hostsLine(hostname string) string { return "127.0.1.1 " + hostname + "\n" }

func setClock(unixNano int64) error {
	now := unix.NsecToTimespec(unixNano)
	return os.NewSyscallError("set the clock", unix.ClockSettime(unix.CLOCK_REALTIME, &now))
}

func takeName(name agent.Name) error {
	return errors.Join(
		os.NewSyscallError("set the host name", unix.Sethostname([]byte(name.Hostname))),
		overwrite("/etc/machine-id", name.MachineID+"\n"),
		overwrite("/etc/hostname", name.Hostname+"\n"),
	)
}

// rename keeps whatever else the guest's files say.
func rename(name agent.Name) error {
	if id, _ := os.ReadFile("/etc/machine-id"); string(id) == name.MachineID+"\n" {
		return unix.Sethostname([]byte(name.Hostname))
	}
	before, _ := os.ReadFile("/etc/hostname")
	hosts, _ := os.ReadFile("/etc/hosts")
	renamed := strings.Replace(string(hosts), hostsLine(strings.TrimSpace(string(before))), hostsLine(name.Hostname), 1)
	return errors.Join(takeName(name), overwrite("/etc/hosts", renamed))
}

// urandom stays open, so that a workload which removes it can still be woken.
var urandom = sync.OnceValues(func() (int, error) { return unix.Open("/dev/urandom", unix.O_RDONLY|unix.O_CLOEXEC, 0) })

// reseed credits the entropy and forces a reseed. Writing to /dev/urandom alone
// would leave clones with the same stream until the kernel's next reseed.
func reseed(entropy []byte) error {
	pool := struct {
		bits, size int32
		data       [32]byte
	}{bits: 256, size: 32}
	if copy(pool.data[:], entropy) < len(pool.data) {
		return errors.New("fewer than 32 bytes of entropy were sent")
	}
	fd, err := urandom()
	if err != nil {
		return os.NewSyscallError("open /dev/urandom", err)
	}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.RNDADDENTROPY, uintptr(unsafe.Pointer(&pool))); errno != 0 {
		return os.NewSyscallError("add entropy", errno)
	}
	return os.NewSyscallError("reseed the kernel's generator", unix.IoctlSetInt(fd, unix.RNDRESEEDCRNG, 0))
}

// overwrite avoids O_TRUNC, which makes ext4 write the file to disk on close and
// would put that on the path of every create.
func overwrite(path, content string) error {
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CREAT|unix.O_CLOEXEC, 0o644)
	if err != nil {
		return fmt.Errorf("open %s: %w", path, err)
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if _, err = unix.Write(fd, []byte(content)); err == nil {
		err = unix.Fstat(fd, &stat)
	}
	if err == nil && stat.Size > int64(len(content)) {
		err = unix.Ftruncate(fd, int64(len(content)))
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}
