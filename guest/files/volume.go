package files

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/api/agent"
)

const ext4RootInode = 2

// volume is a request beneath the top of one. Its os.Root refuses a link that leads out.
type volume struct {
	agent.InVolume
	root *os.Root
	name string
}

// openVolume checks what is at the path, since a user can rename a folder above it and put a link in its place.
func openVolume(file agent.File) (volume, error) {
	if file.Volume == nil {
		return volume{}, agent.Errorf(agent.CodeInvalid, "the request names no volume")
	}
	v := volume{InVolume: *file.Volume, name: cmp.Or(path.Clean("/" + string(file.Path))[1:], ".")}
	var drive unix.Stat_t
	var err error
	if v.root, err = os.OpenRoot(v.Path + "/."); err == nil {
		top, err := v.root.Stat(".")
		if err == nil && unix.Stat(fmt.Sprintf("/dev/vd%c", 'b'+v.Drive), &drive) == nil {
			if stat := top.Sys().(*syscall.Stat_t); stat.Dev == drive.Rdev && stat.Ino == ext4RootInode {
				return v, nil
			}
		}
		_ = v.root.Close()
	}
	return v, agent.Errorf(agent.CodeFileRefused, "the volume is no longer mounted at %s in the sandbox that has it", v.Path)
}

func (s *Server) serveVolume(file agent.File, data []byte, send func(agent.Frame) error) (agent.FileResult, error) {
	v, err := openVolume(file)
	if err != nil {
		return agent.FileResult{}, err
	}
	defer v.root.Close()
	change := func(do func() (agent.FileResult, error)) (agent.FileResult, error) {
		return s.once(file.Token, func() (agent.FileResult, error) { result, err := do(); return result, cmp.Or(err, v.sync()) })
	}
	switch v.Verb {
	case agent.FileStat:
		return v.describe()
	case agent.FileList:
		return v.opened(file, fs.ModeDir, request.list)
	case agent.FileRead:
		return v.opened(file, 0, func(r request) (agent.FileResult, error) { return agent.FileResult{}, r.read(send) })
	case agent.FileWrite:
		return s.receive(request{File: file, path: v.name}, data)
	case agent.FileMkdir:
		return change(v.mkdir)
	case agent.FileRemove:
		return change(v.remove)
	case agent.FileChange:
		return change(v.change)
	case agent.FileShare:
		return agent.FileResult{}, v.share()
	default:
		return agent.FileResult{}, agent.ErrUnknownOperation
	}
}

// pathOf leads to an open file whatever has become of its name.
func pathOf(file *os.File) string { return fmt.Sprintf("/proc/self/fd/%d", file.Fd()) }

func (v volume) openFolder(name string) (*os.File, error) {
	return v.root.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
}

// opened lends an ordinary verb the file, once that has been found within the volume.
func (v volume) opened(file agent.File, kind fs.FileMode, use func(request) (agent.FileResult, error)) (agent.FileResult, error) {
	info, err := v.root.Stat(v.name)
	if err != nil {
		return agent.FileResult{}, err
	} else if info.Mode().Type() != kind {
		return agent.FileResult{}, cmp.Or(requireRegular(v.name, info), error(syscall.ENOTDIR))
	}
	found, err := v.root.OpenFile(v.name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return agent.FileResult{}, err
	}
	defer found.Close()
	return use(request{File: file, path: pathOf(found)})
}

func (v volume) describe() (agent.FileResult, error) {
	info, err := v.root.Lstat(v.name)
	if err != nil {
		return agent.FileResult{}, err
	}
	folder, err := v.openFolder(path.Dir(v.name))
	if err != nil {
		return agent.FileResult{}, err
	}
	defer folder.Close()
	return agent.FileResult{Entries: []agent.Entry{newOwners().describe(pathOf(folder)+"/"+path.Base(v.name), info)}}, nil
}

func (v volume) sync() error {
	top, err := v.openFolder(".")
	if err != nil {
		return err
	}
	defer top.Close()
	return unix.Syncfs(int(top.Fd()))
}
