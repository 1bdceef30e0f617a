package files

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/internal/tarball"
)

const (
	maxUploads = 256
	// uploadPatience frees the space of an upload whose sender has died.
	uploadPatience = 5 * time.Minute
	maxLinks       = 40
)

// upload is bytes that arrive in parts. A part may come again, and is then ignored.
type upload struct {
	mu     sync.Mutex
	sink   io.Writer
	offset int64
	err    error
	expiry *time.Timer
	// commit ends it well. discard follows either way.
	commit  func() error
	discard func()
}

func (s *Server) receive(r request, data []byte) (agent.FileResult, error) {
	take := func() (*upload, error) {
		u, err := s.open(r)
		if err == nil {
			if err = u.take(r.Offset, data); err != nil {
				s.abort(r.Token)
			}
		}
		return u, err
	}
	if !r.Last {
		_, err := take()
		return agent.FileResult{}, err
	}
	return s.once(r.Token, func() (agent.FileResult, error) {
		u, err := take()
		if err == nil {
			err = s.finish(r.Token, u)
		}
		switch {
		case err != nil:
			return agent.FileResult{}, err
		case r.Verb == agent.FileInVolume:
			return r.describeInVolume()
		case r.Verb == agent.FileCopy:
			// A pattern that matched nothing has made nothing.
			return described("/")
		}
		return described(r.path)
	})
}

func (s *Server) open(r request) (u *upload, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch u = s.uploads[r.Token]; {
	case u != nil:
		u.expiry.Reset(uploadPatience)
		return u, nil
	case r.Offset > 0:
		return nil, agent.Errorf(agent.CodeFileChanged, "the upload to %s stalled or failed, and was given up", r.path)
	case len(s.uploads) >= maxUploads:
		return nil, agent.Errorf(agent.CodeTooManyTransfers, "this sandbox already has %d uploads in progress", maxUploads)
	case r.Verb == agent.FileInVolume:
		u, err = r.beginVolumeWrite()
	case r.Verb == agent.FileUnpack:
		u, err = r.beginUnpack()
	case r.Verb == agent.FileLayer || r.Verb == agent.FileCopy:
		u = r.beginLayer()
	default:
		u, err = r.beginWrite()
	}
	if err != nil {
		return nil, err
	}
	if s.uploads == nil {
		s.uploads = map[string]*upload{}
	}
	s.uploads[r.Token], u.expiry = u, time.AfterFunc(uploadPatience, func() { s.abort(r.Token) })
	return u, nil
}

// withdraw gives an upload to one caller, so that a commit and an abort never meet.
func (s *Server) withdraw(token string) *upload {
	s.mu.Lock()
	defer s.mu.Unlock()
	u := s.uploads[token]
	if delete(s.uploads, token); u != nil {
		u.expiry.Stop()
	}
	return u
}

func (s *Server) abort(token string) {
	if u := s.withdraw(token); u != nil {
		u.discard()
	}
}

func (s *Server) finish(token string, u *upload) error {
	if s.withdraw(token) == nil {
		return agent.Errorf(agent.CodeFileChanged, "the upload was given up")
	}
	defer u.discard()
	return u.commit()
}

func (u *upload) take(offset int64, data []byte) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	switch {
	case offset > u.offset:
		return agent.Errorf(agent.CodeFileChanged, "a part of the upload is missing")
	case offset == u.offset && u.err == nil && len(data) > 0:
		_, u.err = u.sink.Write(data)
		u.offset += int64(len(data))
	}
	return u.err
}

// followLinks finds the file that a write to path would reach, even if there is none yet.
func followLinks(path string) (string, error) {
	for range maxLinks {
		target, err := os.Readlink(path)
		if err != nil {
			return path, nil
		}
		if !filepath.IsAbs(target) {
			target = parentOf(path) + "/" + target
		}
		path = target
	}
	return "", syscall.ELOOP
}

// beginWrite fills a file with no name, so that nothing sees or keeps a part of it.
func (r request) beginWrite() (*upload, error) {
	path, err := followLinks(r.path)
	if err != nil {
		return nil, err
	}
	uid, gid, mode := r.account.Uid, r.account.Gid, uint32(0o644)
	old, err := os.Stat(path)
	switch {
	case err == nil:
		if err := requireRegular(r.path, old); err != nil {
			return nil, err
		}
		stat := old.Sys().(*syscall.Stat_t)
		if mode = stat.Mode & 0o7777; r.User == "" {
			uid, gid = stat.Uid, stat.Gid
		}
	case !errors.Is(err, fs.ErrNotExist):
		return nil, err
	case path[len(path)-1] == '/':
		return nil, agent.Errorf(agent.CodeWrongFileType, "%s names a folder; give the file's own path", r.path)
	}
	dir := parentOf(path)
	if err := r.makeFolder(dir); err != nil {
		return nil, err
	}
	if err := r.requireSpace(dir); err != nil {
		return nil, err
	}
	fd, err := unix.Open(dir, unix.O_TMPFILE|unix.O_WRONLY|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), r.path)
	if err := r.writeLabels(fd); err != nil {
		_ = file.Close()
		return nil, err
	}
	return &upload{sink: file, discard: func() { _ = file.Close() }, commit: func() error {
		// A link cannot replace a file, so it is renamed afterwards.
		temporary := dir + "/" + temporaryName(old != nil)
		defer os.Remove(temporary)
		if err := cmp.Or(file.Chown(int(uid), int(gid)), unix.Fchmod(fd, *cmp.Or(r.Mode, &mode)), unix.Linkat(fd, "", unix.AT_FDCWD, temporary, unix.AT_EMPTY_PATH)); err != nil {
			return err
		}
		return unix.Rename(temporary, path)
	}}, nil
}

// requireSpace refuses at once an upload that is known not to fit.
func (r request) requireSpace(dir string) error {
	var space unix.Statfs_t
	if unix.Statfs(dir, &space) == nil && space.Blocks > 0 && uint64(r.Length) > space.Bfree*uint64(space.Bsize) {
		return syscall.ENOSPC
	}
	return nil
}

func (r request) beginUnpack() (*upload, error) {
	if err := r.makeFolder(parentOf(r.path)); err != nil {
		return nil, err
	}
	options := tarball.Options{Privileged: true, Owner: func(uid, gid int) (int, int) {
		if r.User != "" {
			return int(r.account.Uid), int(r.account.Gid)
		}
		return uid, gid
	}}
	return streamTo(func(tar io.Reader) error { return tarball.Unpack(tar, r.path, options) }), nil
}

// streamTo is an upload that unpack reads as it comes.
func streamTo(unpack func(io.Reader) error) *upload {
	reader, writer := io.Pipe()
	unpacked := make(chan error, 1)
	go func() {
		err := unpack(reader)
		if err == nil {
			// A tar is padded beyond its end.
			_, err = io.Copy(io.Discard, reader)
		}
		_ = reader.CloseWithError(err)
		unpacked <- err
	}()
	return &upload{
		sink:    writer,
		commit:  func() error { return cmp.Or(writer.Close(), <-unpacked) },
		discard: func() { _ = writer.CloseWithError(fmt.Errorf("the upload was given up")) },
	}
}
