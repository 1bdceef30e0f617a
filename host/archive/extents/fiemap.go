package extents

import (
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// From linux/fiemap.h and linux/fs.h.
const (
	ioctlFiemap     = 0xc020660b
	ioctlFsGetXattr = 0x801c581f
	fiemapSync      = 0x1
	flagLast        = 0x1
	flagShared      = 0x2000
	xflagRealtime   = 0x1
)

type fiemapRequest struct {
	start, length              uint64
	flags, mapped, capacity, _ uint32
	extents                    [512]struct {
		logical, physical, length uint64
		_                         [2]uint64
		flags                     uint32
		_                         [3]uint32
	}
}

// An extent says where a range of a file is kept.
type extent struct {
	Range
	// shift is the physical address less the logical, which stays the same for
	// every piece of an extent that a write has split.
	shift int64
	// plain means shared and nothing else. Any other flag, known or not, may mean
	// that the address does not identify the bytes: a delayed or inline extent has
	// none, every part of a compressed one reports the same, and an unwritten one
	// reads as zeros whatever is there.
	plain bool
}

// mapWindow lists a file's extents, cut to the window.
func mapWindow(file *os.File, window Range) ([]extent, error) {
	var found []extent
	request := new(fiemapRequest)
	for at := window.Start; at < window.End; {
		// Until it is written back, an overwritten page shows its old extent, unflagged.
		request.flags = fiemapSync
		request.start, request.length, request.capacity = uint64(at), uint64(window.End-at), uint32(len(request.extents))
		if err := ioctl(file, ioctlFiemap, unsafe.Pointer(request)); err != nil {
			return nil, err
		}
		if request.mapped == 0 {
			break
		}
		for _, raw := range request.extents[:request.mapped] {
			span := Range{max(int64(raw.logical), at), min(int64(raw.logical+raw.length), window.End)}
			if span.End <= span.Start {
				return nil, errors.New("extents are out of order")
			}
			found = append(found, extent{span, int64(raw.physical - raw.logical), raw.flags&^flagLast == flagShared})
			at = span.End
		}
	}
	return found, nil
}

// addressSpace identifies the device to which a file's physical addresses refer,
// on the file systems that are known never to overwrite a shared block.
func addressSpace(file *os.File) (device uint64, known bool) {
	var system unix.Statfs_t
	var stat unix.Stat_t
	if unix.Fstatfs(int(file.Fd()), &system) != nil || unix.Fstat(int(file.Fd()), &stat) != nil {
		return 0, false
	}
	if system.Type == unix.XFS_SUPER_MAGIC {
		// A realtime file is on a second device, which stat does not show.
		var attributes [7]uint32
		err := ioctl(file, ioctlFsGetXattr, unsafe.Pointer(&attributes))
		return stat.Dev, err == nil && attributes[0]&xflagRealtime == 0
	}
	return stat.Dev, system.Type == unix.BTRFS_SUPER_MAGIC
}

func ioctl(file *os.File, request uintptr, argument unsafe.Pointer) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, file.Fd(), request, uintptr(argument)); errno != 0 {
		return errno
	}
	return nil
}
