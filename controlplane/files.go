package controlplane

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

const maxPathBytes = 4096

func checkPath(what, path string) error {
	if path == "" || strings.ContainsRune(path, 0) {
		return invalid("%s must not be empty or contain a NUL character", what)
	}
	return tooLarge(what, len(path), maxPathBytes)
}

// files readies a request about a place in a sandbox, and wakes that if need be.
func (s *Service) files(ctx context.Context, caller Caller, sandbox string, verb agent.FileVerb, place api.Place, mode string) (*guest, agent.File, error) {
	file := agent.File{Verb: verb, Path: []byte(place.Path), User: place.User, Token: store.NewID("t")}
	if err := cmp.Or(checkPath("path", place.Path), checkText("user", place.User)); err != nil {
		return nil, file, err
	}
	if mode != "" {
		bits, err := strconv.ParseUint(mode, 8, 12)
		if err != nil {
			return nil, file, invalid("mode is %.20q, and must be octal, such as 644", mode)
		}
		file.Mode = new(uint32(bits))
	}
	g, err := s.guest(ctx, caller, sandbox)
	return g, file, err
}

func (g *guest) file(ctx context.Context, file agent.File, data []byte) (result agent.FileResult, err error) {
	err = g.call(ctx, func(guest agent.Client) (err error) {
		result, err = guest.File(ctx, file, data, agent.Stream{Keepalive: g.heard})
		return err
	})
	return result, cmp.Or(err, g.heard())
}

func (g *guest) heard() error {
	g.heardAt = time.Now()
	return nil
}

func oneFile(result agent.FileResult, err error) (api.File, error) {
	if err != nil {
		return api.File{}, err
	}
	if len(result.Entries) != 1 {
		return api.File{}, errGuestProtocol
	}
	return describeFile(result.Entries[0]), nil
}

var errGuestProtocol = api.Problemf(api.CodeGuestFault, "the sandbox's agent gave an answer that makes no sense")

// StatFile describes a link itself, and not where it leads.
func (s *Service) StatFile(ctx context.Context, caller Caller, sandbox string, place api.Place) (api.File, error) {
	g, file, err := s.files(ctx, caller, sandbox, agent.FileStat, place, "")
	if err != nil {
		return api.File{}, err
	}
	return oneFile(g.file(ctx, file, nil))
}

// ListFiles returns a page of a folder, by name.
func (s *Service) ListFiles(ctx context.Context, caller Caller, sandbox string, place api.Place, cursor string, limit int) (api.Page[api.File], error) {
	page := api.Page[api.File]{Items: []api.File{}}
	g, file, err := s.files(ctx, caller, sandbox, agent.FileList, place, "")
	if err = cmp.Or(err, readCursor(cursor, &file.To)); err != nil {
		return page, err
	}
	file.Length = int64(limit)
	result, err := g.file(ctx, file, nil)
	for _, entry := range result.Entries {
		if page.Items = append(page.Items, describeFile(entry)); result.More {
			page.NextCursor = writeCursor([]byte(path.Base(string(entry.Path))))
		}
	}
	return page, err
}

// MakeDirectory makes a folder and its parents.
func (s *Service) MakeDirectory(ctx context.Context, caller Caller, sandbox string, mkdir api.MakeDirectory) (api.File, error) {
	g, file, err := s.files(ctx, caller, sandbox, agent.FileMkdir, mkdir.Place, mkdir.Mode)
	if err == nil {
		// A repeat does no harm, but a key that came with another request is refused.
		_, err = s.once(ctx, caller.attempt("mkdir", sandbox, mkdir))
	}
	if err != nil {
		return api.File{}, err
	}
	return oneFile(g.file(ctx, file, nil))
}

// MoveFile renames a file or a folder.
func (s *Service) MoveFile(ctx context.Context, caller Caller, sandbox string, move api.MoveFile) (api.File, error) {
	if err := checkPath("to", move.To); err != nil {
		return api.File{}, err
	}
	g, file, err := s.files(ctx, caller, sandbox, agent.FileMove, move.Place, "")
	if err != nil {
		return api.File{}, err
	}
	once, err := s.once(ctx, caller.attempt("move", sandbox, move))
	if err != nil {
		return api.File{}, err
	}
	if file.To, file.Force, file.Token = []byte(move.To), move.Overwrite, once.Subject; once.Done {
		file.Verb, file.Path = agent.FileStat, file.To
	}
	moved, err := oneFile(g.file(ctx, file, nil))
	if err == nil {
		once.finish()
	}
	return moved, err
}

// RemoveFile removes a file, a link or a folder.
func (s *Service) RemoveFile(ctx context.Context, caller Caller, sandbox string, place api.Place, recursive bool) error {
	g, file, err := s.files(ctx, caller, sandbox, agent.FileRemove, place, "")
	if err != nil {
		return err
	}
	once, err := s.once(ctx, caller.attempt("remove", sandbox, []any{place, recursive}))
	if err != nil || once.Done {
		return err
	}
	file.Force, file.Token = recursive, once.Subject
	if _, err = g.file(ctx, file, nil); err == nil {
		once.finish()
	}
	return err
}

func describeFile(entry agent.Entry) api.File {
	bits := uint32(entry.Mode.Perm())
	for flag, bit := range map[fs.FileMode]uint32{fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000} {
		if entry.Mode&flag != 0 {
			bits |= bit
		}
	}
	file := api.File{
		Name: path.Base(string(entry.Path)), Path: string(entry.Path), Size: entry.Size, Mode: fmt.Sprintf("%04o", bits), Target: string(entry.Target),
		Type: cmp.Or(map[fs.FileMode]string{0: api.TypeFile, fs.ModeDir: api.TypeDirectory, fs.ModeSymlink: api.TypeSymlink}[entry.Mode.Type()], api.TypeOther),
		UID:  entry.UID, GID: entry.GID, Owner: entry.Owner, Group: entry.Group, ModifiedAt: time.Unix(0, entry.Modified).UTC(),
	}
	if !utf8.Valid(entry.Path) {
		file.PathBase64 = entry.Path
	}
	return file
}
