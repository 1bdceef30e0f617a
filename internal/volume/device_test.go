package volume

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/driver/disk"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func loopDevice(t *testing.T) string {
	file := Must(os.Create(filepath.Join(t.TempDir(), "disk")))(t)
	defer file.Close()
	Check(t, file.Truncate(256<<20))
	device := Must(run(t.Context(), "losetup", "--find", "--show", file.Name()))(t)
	t.Cleanup(func() { Must(run(context.Background(), "losetup", "--detach", device))(t) })
	return device
}

func mountPoint(t *testing.T) string {
	dir := filepath.Join(t.TempDir(), "vms dir")
	t.Cleanup(func() { Check(t, Unmount(dir)) })
	return dir
}

func TestABlankDeviceIsFormattedOnlyOnce(t *testing.T) {
	device, dir := loopDevice(t), mountPoint(t)
	Check(t, EnsureDevice(t.Context(), dir, device))
	Equal(t, "that it can reflink", Must(disk.CanClone(dir))(t), true)
	Equal(t, "its mode", Must(os.Stat(dir))(t).Mode().Perm(), 0o700)
	Check(t, os.WriteFile(filepath.Join(dir, "kept"), nil, 0o600))

	link := filepath.Join(t.TempDir(), "by-id")
	Check(t, os.Symlink(device, link))
	Check(t, EnsureDevice(t.Context(), dir, link))
	Equal(t, "the mounts", len(Must(MountsUnder(dir))(t)), 1)
	Contains(t, "the error for another device", fmt.Sprint(EnsureDevice(t.Context(), dir, loopDevice(t))), "is a mount of "+device)

	Check(t, Unmount(dir))
	Check(t, EnsureDevice(t.Context(), dir, device))
	Must(os.Stat(filepath.Join(dir, "kept")))(t)
}

func TestADeviceThatHoldsSomethingIsLeftAlone(t *testing.T) {
	for held, fill := range map[string]func(device string){
		"ext2": func(device string) { Must(run(t.Context(), "mke2fs", "-q", "-t", "ext2", device))(t) },
		"dos": func(device string) {
			sector := make([]byte, 512)
			copy(sector[446:], "\x00\x00\x00\x00\x83\x00\x00\x00\x00\x08\x00\x00\x00\x08")
			copy(sector[510:], "\x55\xaa")
			Check(t, os.WriteFile(device, sector, 0))
		},
	} {
		device := loopDevice(t)
		fill(device)
		Contains(t, "the error", fmt.Sprint(EnsureDevice(t.Context(), mountPoint(t), device)), "it holds "+held)
		Contains(t, "what it holds afterwards", Must(run(t.Context(), "wipefs", device))(t), held)
	}
}

func TestNoDataIsHiddenByAMount(t *testing.T) {
	for suffix, complaint := range map[string]string{"/slots": "would hide", ".img": "holds this host's VMs"} {
		device, dir := loopDevice(t), mountPoint(t)
		Check(t, os.Mkdir(dir, 0o700))
		Check(t, os.WriteFile(dir+suffix, nil, 0o600))
		Contains(t, "the error", fmt.Sprint(EnsureDevice(t.Context(), dir, device)), complaint)
		Equal(t, "what the device holds", Must(run(t.Context(), "wipefs", device))(t), "")
	}
}

func TestWhatIsNoDeviceIsNamed(t *testing.T) {
	defer func(usual time.Duration) { devicePatience = usual }(devicePatience)
	devicePatience = 0
	dir := t.TempDir()
	Contains(t, "the error", fmt.Sprint(EnsureDevice(t.Context(), mountPoint(t), dir)), dir+" is not a block device")
	Contains(t, "the error", fmt.Sprint(EnsureDevice(t.Context(), mountPoint(t), dir+"/absent")), "absent: no such file")
}
