package controlplane

import (
	"cmp"
	"context"
	"io"
	"math"
	"path"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

const (
	maxVolumeListing      = 100_000
	maxVolumeListingBytes = 16 << 20
	volumeListPage        = 1000
	maxHolders            = 3
)

// VolumePlace names a file from the top of a volume, which no path or link can lead out of.
type VolumePlace struct {
	// Volume is an id.
	Volume, Path string
}

// VolumeChange says how a file is made or changed. The defaults let any user write it.
type VolumeChange struct {
	agent.Attributes
	// Force makes missing parents, and accepts a folder or replaces a file that is there.
	Force bool
}

// VolumeEntry has a Path from the top of the volume.
type VolumeEntry struct {
	api.File
	AccessedAt, ChangedAt time.Time
}

// volumeCall is one request's dealings with the sandbox that has a volume.
type volumeCall struct {
	*Service
	caller  Caller
	sandbox string
	path    string
	request agent.InVolume
	// spent is set once the call cannot be made again through another sandbox.
	spent bool
}

// inVolume makes a call through the sandbox that has the volume, or the next if that one gives it up meanwhile.
func (s *Service) inVolume(ctx context.Context, caller Caller, place VolumePlace, verb agent.FileVerb, change VolumeChange, use func(*volumeCall) error) (err error) {
	switch err := cmp.Or(checkPath("path", place.Path), checkText("a volume's id", place.Volume)); {
	case err != nil:
		return err
	case change.Mode != nil && *change.Mode > 0o7777:
		return invalid("mode is %#o, and can be up to 07777", *change.Mode)
	case change.UID != nil && *change.UID == math.MaxUint32 || change.GID != nil && *change.GID == math.MaxUint32:
		return invalid("uid and gid must be below %d", uint32(math.MaxUint32))
	}
	for range maxHolders {
		var volume store.Volume
		if volume, err = s.holder(ctx, caller, place.Volume); err != nil {
			return err
		}
		call := &volumeCall{Service: s, caller: caller, sandbox: volume.Sandbox, path: path.Join("/", place.Path), request: agent.InVolume{
			Verb: verb, Drive: volume.Drive, Path: volume.Path, Attributes: change.Attributes, Force: change.Force,
		}}
		err = func() error {
			if volume.Attended {
				defer s.keepAttendant(volume.Sandbox)()
			}
			return use(call)
		}()
		switch code := api.CodeOf(err); {
		case code == api.CodeNoSpace:
			return api.Problemf(code, "volume %q is full; it has %d MiB", volume.Name, volume.SizeMB)
		case code != api.CodeSandboxNotRunning:
			return err
		case call.spent:
			return api.Problemf(api.CodeOvertaken, "volume %q left its sandbox during this call, which may or may not have taken effect; try again", volume.Name)
		}
	}
	return err
}

func (c *volumeCall) ask(ctx context.Context, name string, after []byte) (agent.FileResult, error) {
	g, file, err := c.files(ctx, c.caller, c.sandbox, agent.FileInVolume, api.Place{Path: name}, "")
	if err != nil {
		return agent.FileResult{}, err
	}
	file.Volume, file.To, file.Length = &c.request, after, volumeListPage
	c.spent = c.request.Verb == agent.FileRemove || c.request.Verb == agent.FileMkdir && !c.request.Force
	return g.file(ctx, file, nil)
}

func describeVolumeEntry(name string, entry agent.Entry) VolumeEntry {
	entry.Path = []byte(name)
	return VolumeEntry{describeFile(entry), time.Unix(0, entry.Accessed).UTC(), time.Unix(0, entry.Changed).UTC()}
}

func (s *Service) oneInVolume(ctx context.Context, caller Caller, place VolumePlace, verb agent.FileVerb, change VolumeChange) (entry VolumeEntry, err error) {
	err = s.inVolume(ctx, caller, place, verb, change, func(c *volumeCall) error {
		result, err := c.ask(ctx, c.path, nil)
		if _, err = oneFile(result, err); err == nil {
			entry = describeVolumeEntry(c.path, result.Entries[0])
		}
		return err
	})
	return entry, err
}

// StatInVolume describes a link itself, and not where it leads.
func (s *Service) StatInVolume(ctx context.Context, caller Caller, place VolumePlace) (VolumeEntry, error) {
	return s.oneInVolume(ctx, caller, place, agent.FileStat, VolumeChange{})
}

// MakeDirectoryInVolume refuses one that exists, unless it is forced.
func (s *Service) MakeDirectoryInVolume(ctx context.Context, caller Caller, place VolumePlace, change VolumeChange) (VolumeEntry, error) {
	return s.oneInVolume(ctx, caller, place, agent.FileMkdir, change)
}

// ChangeInVolume sets the attributes that are given.
func (s *Service) ChangeInVolume(ctx context.Context, caller Caller, place VolumePlace, to agent.Attributes) (VolumeEntry, error) {
	return s.oneInVolume(ctx, caller, place, agent.FileChange, VolumeChange{Attributes: to})
}

// RemoveInVolume removes a file, a link, or a folder with all that it holds.
func (s *Service) RemoveInVolume(ctx context.Context, caller Caller, place VolumePlace) error {
	return s.inVolume(ctx, caller, place, agent.FileRemove, VolumeChange{}, func(c *volumeCall) error {
		_, err := c.ask(ctx, c.path, nil)
		return err
	})
}

// WriteInVolume writes a file whole or not at all.
func (s *Service) WriteInVolume(ctx context.Context, caller Caller, place VolumePlace, change VolumeChange, content io.Reader, size int64) (entry VolumeEntry, err error) {
	err = s.inVolume(ctx, caller, place, agent.FileWrite, change, func(c *volumeCall) error {
		c.spent = true
		written, err := s.upload(ctx, caller, c.sandbox, agent.FileInVolume, Upload{Place: api.Place{Path: c.path}, Content: content, Size: size, volume: &c.request})
		// Nothing has read it, and its last change was to be linked just now.
		written.Name, written.Path, written.PathBase64 = path.Base(c.path), c.path, nil
		entry = VolumeEntry{written, written.ModifiedAt, written.ModifiedAt}
		return err
	})
	return entry, err
}

// ReadInVolume is Download of a file. It ignores the download's own place.
func (s *Service) ReadInVolume(ctx context.Context, caller Caller, place VolumePlace, download Download) error {
	begin := download.Begin
	return s.inVolume(ctx, caller, place, agent.FileRead, VolumeChange{}, func(c *volumeCall) error {
		download.Place, download.volume = api.Place{Path: c.path}, &c.request
		download.Begin = func(file api.File, version string) (io.Writer, error) {
			c.spent = true
			return begin(file, version)
		}
		return s.download(ctx, caller, c.sandbox, agent.FileInVolume, download)
	})
}

// ShareVolumes lets any user write the top of each of a sandbox's volumes, unless its owner or mode has been changed.
func (s *Service) ShareVolumes(ctx context.Context, caller Caller, sandbox api.Sandbox) error {
	for drive, mount := range sandbox.Volumes {
		call := volumeCall{Service: s, caller: caller, sandbox: sandbox.ID, request: agent.InVolume{Verb: agent.FileShare, Drive: drive, Path: mount.Path}}
		if _, err := call.ask(ctx, "/", nil); err != nil {
			return err
		}
	}
	return nil
}
