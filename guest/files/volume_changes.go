package files

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/api/agent"
)

// Any user can write what is made, since the sandboxes that will have the volume may number theirs in any way.
const (
	volumeOwner      uint32 = 1000
	volumeFileMode   uint32 = 0o666
	volumeFolderMode uint32 = 0o777
)

func withDefaults(given agent.Attributes, mode uint32) agent.Attributes {
	return agent.Attributes{UID: cmp.Or(given.UID, new(volumeOwner)), GID: cmp.Or(given.GID, new(volumeOwner)), Mode: cmp.Or(given.Mode, &mode)}
}

// apply sets the owner first, since that clears the setuid bit.
func (v volume) apply(name string, to agent.Attributes) (err error) {
	id := func(given *uint32) int {
		if given == nil {
			return -1
		}
		return int(*given)
	}
	if to.UID != nil || to.GID != nil {
		err = v.root.Chown(name, id(to.UID), id(to.GID))
	}
	if err != nil || to.Mode == nil {
		return err
	}
	mode := fs.FileMode(*to.Mode).Perm()
	for bit, flag := range map[uint32]fs.FileMode{unix.S_ISUID: fs.ModeSetuid, unix.S_ISGID: fs.ModeSetgid, unix.S_ISVTX: fs.ModeSticky} {
		if *to.Mode&bit != 0 {
			mode |= flag
		}
	}
	return v.root.Chmod(name, mode)
}

func (v volume) change() (agent.FileResult, error) {
	if err := v.apply(v.name, v.Attributes); err != nil {
		return agent.FileResult{}, err
	}
	return v.describe()
}

func (v volume) share() error {
	top, err := v.root.Stat(".")
	if err == nil && top.Sys().(*syscall.Stat_t).Uid == 0 && top.Mode().Perm() == 0o755 {
		err = v.apply(".", withDefaults(v.Attributes, volumeFolderMode))
	}
	return err
}

func (v volume) makeParents(name string) error {
	parent := path.Dir(name)
	if _, err := v.root.Stat(parent); !v.Force || !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return v.makeFolder(parent, agent.Attributes{UID: v.UID, GID: v.GID})
}

func (v volume) makeFolder(name string, attributes agent.Attributes) error {
	err := v.makeParents(name)
	if err == nil {
		err = v.root.Mkdir(name, 0o700)
	}
	if err == nil {
		return v.apply(name, withDefaults(attributes, volumeFolderMode))
	}
	if there, statErr := v.root.Stat(name); v.Force && statErr == nil && there.IsDir() {
		return nil
	}
	return err
}

func (v volume) mkdir() (agent.FileResult, error) {
	if err := v.makeFolder(v.name, v.Attributes); err != nil {
		return agent.FileResult{}, err
	}
	return v.describe()
}

func (v volume) remove() (result agent.FileResult, err error) {
	if v.name == "." {
		return result, agent.Errorf(agent.CodeInvalid, "the top of a volume cannot be removed; delete the volume")
	}
	if _, err = v.root.Lstat(v.name); err == nil {
		err = v.root.RemoveAll(v.name)
	}
	return result, err
}

// beginVolumeWrite is beginWrite, except that it replaces a link and does not follow it.
func (r request) beginVolumeWrite() (*upload, error) {
	v, err := openVolume(r.File)
	if err != nil {
		return nil, err
	}
	defer v.root.Close()
	switch old, err := v.root.Lstat(v.name); {
	case err == nil && old.IsDir():
		return nil, syscall.EISDIR
	case err == nil && !v.Force:
		return nil, agent.Errorf(agent.CodeFileExists, "%s exists; set force to replace it", v.name)
	}
	if err := v.makeParents(v.name); err != nil {
		return nil, err
	}
	folder, err := v.openFolder(path.Dir(v.name))
	if err != nil {
		return nil, err
	}
	if err := r.requireSpace(pathOf(folder)); err != nil {
		return nil, errors.Join(err, folder.Close())
	}
	dir := int(folder.Fd())
	fd, err := unix.Openat(dir, ".", unix.O_TMPFILE|unix.O_WRONLY|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, errors.Join(err, folder.Close())
	}
	file, to := os.NewFile(uintptr(fd), v.name), withDefaults(v.Attributes, volumeFileMode)
	return &upload{sink: file, discard: func() { _, _ = file.Close(), folder.Close() }, commit: func() error {
		name := path.Base(v.name)
		if v.Force {
			// A link cannot replace a file, so it is renamed afterwards.
			name = temporaryName(true)
		}
		err := cmp.Or(file.Chown(int(*to.UID), int(*to.GID)), unix.Fchmod(fd, *to.Mode), file.Sync())
		if err == nil {
			err = unix.Linkat(fd, "", dir, name, unix.AT_EMPTY_PATH)
		}
		if err == nil && v.Force {
			if err = unix.Renameat(dir, name, dir, path.Base(v.name)); err != nil {
				_ = unix.Unlinkat(dir, name, 0)
			}
		}
		return cmp.Or(err, folder.Sync())
	}}, nil
}

func (r request) describeInVolume() (agent.FileResult, error) {
	v, err := openVolume(r.File)
	if err != nil {
		return agent.FileResult{}, err
	}
	defer v.root.Close()
	return v.describe()
}
