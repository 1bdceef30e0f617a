package boot

import (
	"errors"
	"fmt"
	"io"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/api/agent"
)

const (
	wholeDisk  = "/dev/vda"
	rootDevice = wholeDisk + "1"
)

// partition shows the root disk's file system and its tail as two devices. The disk has no
// table: only the running kernel knows of them.
func partition() error {
	var disk *os.File
	if err := await(func() (err error) { disk, err = os.Open(wholeDisk); return err }); err != nil {
		return err
	}
	defer disk.Close()
	size, err := disk.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	root := agent.RootBytes(size)
	if root == size {
		return errors.New("the host put no modules after its file system")
	}
	for _, part := range []unix.BlkpgPartition{{Pno: 1, Length: root}, {Pno: 2, Start: root, Length: agent.ModulesBytes}} {
		request := unix.BlkpgIoctlArg{Op: unix.BLKPG_ADD_PARTITION, Datalen: int32(unsafe.Sizeof(part)), Data: (*byte)(unsafe.Pointer(&part))}
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, disk.Fd(), unix.BLKPG, uintptr(unsafe.Pointer(&request))); errno != 0 {
			return fmt.Errorf("add partition %d: %w", part.Pno, errno)
		}
	}
	return nil
}
