package envd

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
)

func (s *server) routeFilesystem() {
	unary(s, filesystemService+"Stat", "statFile", s.stat)
	unary(s, filesystemService+"MakeDir", "makeDirectory", s.makeDir)
	unary(s, filesystemService+"Move", "moveFile", s.move)
	listing(s, filesystemService+"ListDir", "listFiles", "entries", s.listDir)
	unary(s, filesystemService+"Remove", "removeFile", s.remove)
}

type entryInfo struct {
	Name          string       `json:"name"`
	Type          string       `json:"type,omitempty"`
	Path          string       `json:"path"`
	Size          int64        `json:"size,string"`
	Mode          uint32       `json:"mode"`
	Permissions   string       `json:"permissions"`
	Owner         string       `json:"owner"`
	Group         string       `json:"group"`
	ModifiedTime  time.Time    `json:"modifiedTime"`
	SymlinkTarget string       `json:"symlinkTarget,omitempty"`
	IsSymlink     bool         `json:"isSymlink,omitempty"`
	Metadata      agent.Labels `json:"metadata,omitempty"`
}

var fileTypes = map[fs.FileMode]string{0: "FILE_TYPE_FILE", fs.ModeDir: "FILE_TYPE_DIRECTORY", fs.ModeSymlink: "FILE_TYPE_SYMLINK"}

// describeEntry gives a link the type and mode of the file that it leads to, if there is one.
func describeEntry(entry agent.Entry) entryInfo {
	mode, target := entry.Mode, entry.Target
	if entry.Leads != nil {
		mode, target = entry.Leads.Mode, entry.Leads.Path
	}
	return entryInfo{
		Name: path.Base(string(entry.Path)), Path: string(entry.Path), Type: fileTypes[mode.Type()], Size: entry.Size,
		Mode: uint32(mode.Perm()), Permissions: entry.Mode.String(),
		Owner: cmp.Or(entry.Owner, fmt.Sprint(entry.UID)), Group: cmp.Or(entry.Group, fmt.Sprint(entry.GID)),
		ModifiedTime: time.Unix(0, entry.Modified).UTC(), Metadata: entry.Labels,
		SymlinkTarget: string(target), IsSymlink: entry.Mode&fs.ModeSymlink != 0,
	}
}

type pathRequest struct {
	Path string `json:"path"`
}

type oneEntry struct {
	Entry entryInfo `json:"entry"`
}

func answerEntry(entry agent.Entry, err error) (oneEntry, error) {
	return oneEntry{describeEntry(entry)}, err
}

func (s *server) stat(ctx context.Context, c call, in *pathRequest) (oneEntry, error) {
	entry, err := s.service.StatEntry(ctx, c.caller, c.sandbox, c.placeOrStart(in.Path))
	if api.CodeOf(err) == api.CodeWrongFileType {
		// Nothing exists beneath a file.
		err = api.Problemf(api.CodeFileNotFound, "%v", err)
	}
	return answerEntry(entry, err)
}

func (s *server) makeDir(ctx context.Context, c call, in *pathRequest) (oneEntry, error) {
	return answerEntry(s.service.NewFolder(ctx, c.caller, c.sandbox, c.place(in.Path)))
}

type moveRequest struct {
	Source      string `json:"source"`
	Destination string `json:"destination"`
}

func (s *server) move(ctx context.Context, c call, in *moveRequest) (oneEntry, error) {
	return answerEntry(s.service.MoveEntry(ctx, c.caller, c.sandbox, c.place(in.Source), fromHome(in.Destination)))
}

type listRequest struct {
	Path  string `json:"path"`
	Depth uint32 `json:"depth"`
}

func (s *server) listDir(ctx context.Context, c call, in *listRequest, add func(entryInfo) error) error {
	return s.service.Tree(ctx, c.caller, c.sandbox, c.placeOrStart(in.Path), int(max(1, in.Depth)), func(entry agent.Entry) error {
		return add(describeEntry(entry))
	})
}

func (s *server) remove(ctx context.Context, c call, in *pathRequest) (none, error) {
	err := s.service.RemoveFile(ctx, c.caller, c.sandbox, c.place(in.Path), true)
	if api.CodeOf(err) == api.CodeFileNotFound {
		err = nil
	}
	return none{}, err
}
