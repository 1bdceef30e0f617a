package e2b

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/controlplane"
	"github.com/yurt-sandbox/yurt/controlplane/edge"
)

func (s *server) routeVolumeContent() {
	route := func(method, kind string, action controlplane.Action, handle func(context.Context, call) error, parameters ...string) {
		s.routePass(method+" /volumecontent/{volume}/"+kind, func(r *http.Request) (controlplane.Admission, error) {
			return s.service.AdmitVolume(r.Context(), edge.Bearer(r.Header), r.PathValue("volume"), action)
		}, handle, append(parameters, "path")...)
	}
	route("GET", "path", "statFile", func(ctx context.Context, c call) error {
		entry, err := s.service.StatInVolume(ctx, c.caller, c.volumePlace())
		return c.answer(http.StatusOK, describeVolumeEntry(entry), err)
	})
	route("PATCH", "path", "writeFile", s.changeInVolume)
	route("DELETE", "path", "removeFile", func(ctx context.Context, c call) error {
		return c.done(s.service.RemoveInVolume(ctx, c.caller, c.volumePlace()))
	})
	route("GET", "dir", "listFiles", s.listInVolume, "depth")
	route("POST", "dir", "makeDirectory", s.makeDirectoryInVolume, "uid", "gid", "mode", "force")
	route("GET", "file", "readFile", s.readInVolume)
	route("PUT", "file", "writeFile", s.writeInVolume, "uid", "gid", "mode", "force")
}

func (c call) volumePlace() controlplane.VolumePlace {
	return controlplane.VolumePlace{Volume: c.PathValue("volume"), Path: c.URL.Query().Get("path")}
}

// volumeNumber is nil for a parameter that is not given.
func (c call) volumeNumber(name string) (*uint32, error) {
	if !c.URL.Query().Has(name) {
		return nil, nil
	}
	number, err := strconv.ParseUint(c.URL.Query().Get(name), 10, 32)
	if err != nil {
		return nil, invalid("%s must be a decimal number of up to 32 bits", name)
	}
	return new(uint32(number)), nil
}

func (c call) volumeChange(force bool) (change controlplane.VolumeChange, err error) {
	if change.Force, err = strconv.ParseBool(cmp.Or(c.URL.Query().Get("force"), strconv.FormatBool(force))); err != nil {
		return change, invalid("force must be true or false")
	}
	for name, into := range map[string]**uint32{"uid": &change.UID, "gid": &change.GID, "mode": &change.Mode} {
		if *into, err = c.volumeNumber(name); err != nil {
			return change, err
		}
	}
	return change, nil
}

func (s *server) changeInVolume(ctx context.Context, c call) error {
	var to agent.Attributes
	if err := c.read(&to); err != nil {
		return err
	}
	entry, err := s.service.ChangeInVolume(ctx, c.caller, c.volumePlace(), to)
	return c.answer(http.StatusOK, describeVolumeEntry(entry), err)
}

func (s *server) listInVolume(ctx context.Context, c call) error {
	depth, err := c.volumeNumber("depth")
	if err != nil {
		return err
	}
	entries, err := s.service.ListInVolume(ctx, c.caller, c.volumePlace(), int(*cmp.Or(depth, new(uint32))))
	return answerPage(c, api.Page[controlplane.VolumeEntry]{Items: entries}, err, describeVolumeEntry)
}

func (s *server) makeDirectoryInVolume(ctx context.Context, c call) error {
	change, err := c.volumeChange(false)
	if err != nil {
		return err
	}
	entry, err := s.service.MakeDirectoryInVolume(ctx, c.caller, c.volumePlace(), change)
	return c.answer(http.StatusCreated, describeVolumeEntry(entry), err)
}

func (s *server) writeInVolume(ctx context.Context, c call) error {
	// The SDKs promise that a plain write replaces a file.
	change, err := c.volumeChange(true)
	if err != nil {
		return err
	}
	entry, err := s.service.WriteInVolume(ctx, c.caller, c.volumePlace(), change, edge.SteadyBody(c.w, c.Request), c.ContentLength)
	return c.answer(http.StatusCreated, describeVolumeEntry(entry), err)
}

func (s *server) readInVolume(ctx context.Context, c call) error {
	out := edge.NewDownload(c.w, "application/octet-stream")
	return out.End(out.File(c.Header.Get("Range"), c.Header.Get("If-Range"), func(download controlplane.Download) error {
		return s.service.ReadInVolume(ctx, c.caller, c.volumePlace(), download)
	}))
}

type volumeEntry struct {
	Name     string    `json:"name"`
	Type     string    `json:"type"`
	Path     string    `json:"path"`
	Size     int64     `json:"size"`
	Mode     uint64    `json:"mode"`
	UID      uint32    `json:"uid"`
	GID      uint32    `json:"gid"`
	Accessed time.Time `json:"atime"`
	Modified time.Time `json:"mtime"`
	Changed  time.Time `json:"ctime"`
	Target   string    `json:"target,omitempty"`
}

func describeVolumeEntry(entry controlplane.VolumeEntry) volumeEntry {
	mode, _ := strconv.ParseUint(entry.Mode, 8, 12)
	if entry.Type == api.TypeOther {
		entry.Type = "unknown"
	}
	return volumeEntry{entry.Name, entry.Type, entry.Path, entry.Size, mode, entry.UID, entry.GID, entry.AccessedAt, entry.ModifiedAt, entry.ChangedAt, entry.Target}
}
