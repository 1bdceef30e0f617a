// Package files serves the host's requests about a guest's files. The agent is root, so
// a request's user decides only who owns what it makes, and where its home is.
package files

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/guest/process"
	"github.com/yurt-sandbox/yurt/internal/tarball"
)

// maxRemembered is how many finished changes are known by their tokens.
const maxRemembered = 1024

// Server holds the uploads in progress, the watchers, and the outcomes of the latest changes.
type Server struct {
	mu       sync.Mutex
	uploads  map[string]*upload
	outcomes map[string]func() (agent.FileResult, error)
	tokens   []string
	watchers watchers
}

// request is an agent.File with its user and its path resolved.
type request struct {
	agent.File
	path    string
	account process.Account
}

func (r request) resolve(path []byte) string {
	if filepath.IsAbs(string(path)) {
		return string(path)
	}
	start := r.account.Start()
	rest, fromHome := strings.CutPrefix(string(path), "~/")
	if fromHome {
		start = r.account.Home
	}
	// Not cleaned, since a .. after a link leads somewhere else.
	return strings.TrimSuffix(start, "/") + "/" + rest
}

// Serve answers one request. send takes the frames of a stream.
func (s *Server) Serve(file agent.File, data []byte, send func(agent.Frame) error) (result agent.FileResult, err error) {
	if file.Verb == agent.FileInVolume {
		result, err = s.serveVolume(file, data, send)
		return result, refusal(string(file.Path), err)
	}
	r := request{File: file}
	if r.account, err = process.LookupAccount(file.User); err != nil {
		return result, err
	}
	r.path = r.resolve(file.Path)
	switch file.Verb {
	case agent.FileStat:
		result, err = r.described(r.path)
	case agent.FileList:
		result, err = r.list()
	case agent.FileTree:
		result, err = r.tree()
	case agent.FileNewFolder:
		result, err = s.once(file.Token, r.newFolder)
	case agent.FileAddWatcher:
		result, err = s.once(file.Token, func() (agent.FileResult, error) { return s.watchers.add(r) })
	case agent.FilePollWatcher:
		result, err = s.watchers.poll(string(file.To), file.Token)
	case agent.FileRemoveWatcher:
		result, err = s.once(file.Token, func() (agent.FileResult, error) { return agent.FileResult{}, s.watchers.remove(string(file.To)) })
	case agent.FileMkdir:
		result, err = r.mkdir()
	case agent.FileMove:
		result, err = s.once(file.Token, r.move)
	case agent.FileRemove:
		result, err = s.once(file.Token, r.remove)
	case agent.FileRead:
		err = r.read(send)
	case agent.FilePack:
		err = r.pack(send)
	case agent.FileWatch:
		err = r.watch(send)
	case agent.FileGather:
		err = r.gather(send)
	case agent.FileWrite, agent.FileUnpack, agent.FileLayer, agent.FileCopy:
		result, err = s.receive(r, data)
	case agent.FileAbort:
		s.abort(file.Token)
	default:
		err = agent.ErrUnknownOperation
	}
	return result, refusal(r.path, err)
}

// once gives a repeat the first outcome, and waits for that if need be.
func (s *Server) once(token string, change func() (agent.FileResult, error)) (agent.FileResult, error) {
	s.mu.Lock()
	outcome := s.outcomes[token]
	if outcome == nil {
		if s.outcomes == nil {
			s.outcomes = map[string]func() (agent.FileResult, error){}
		}
		outcome = sync.OnceValues(change)
		if s.outcomes[token], s.tokens = outcome, append(s.tokens, token); len(s.tokens) > maxRemembered {
			delete(s.outcomes, s.tokens[0])
			s.tokens = s.tokens[1:]
		}
	}
	s.mu.Unlock()
	return outcome()
}

var codes = map[syscall.Errno]agent.Code{
	syscall.ENOENT: agent.CodeFileNotFound, syscall.EEXIST: agent.CodeFileExists, syscall.ENOTEMPTY: agent.CodeDirectoryNotEmpty,
	syscall.EISDIR: agent.CodeWrongFileType, syscall.ENOTDIR: agent.CodeWrongFileType, syscall.ENOSPC: agent.CodeNoSpace, syscall.EDQUOT: agent.CodeNoSpace,
}

func refusal(path string, err error) error {
	if _, refused := errors.AsType[*agent.Error](err); err == nil || refused {
		return err
	}
	code := agent.CodeFileRefused
	errno, _ := errors.AsType[syscall.Errno](err)
	switch {
	case errors.Is(err, tarball.ErrMalformed):
		return agent.Errorf(agent.CodeInvalid, "%v", err)
	case errors.Is(err, tarball.ErrShrank):
		return agent.Errorf(agent.CodeFileChanged, "%v", err)
	case codes[errno] != "":
		code = codes[errno]
	}
	if named, ok := errors.AsType[*fs.PathError](err); ok {
		path, err = named.Path, named.Err
	} else if named, ok := errors.AsType[*os.LinkError](err); ok {
		path, err = named.Old+" to "+named.New, named.Err
	}
	if code == agent.CodeNoSpace {
		return agent.Errorf(code, "%s: the sandbox's disk is full; free some space, or reboot it with a larger disk", path)
	}
	return agent.Errorf(code, "%s: %v", path, err)
}
