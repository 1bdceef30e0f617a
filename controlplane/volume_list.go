package controlplane

import (
	"context"
	"path"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
)

const maxVolumeDepth = 10

// ListInVolume lists a folder by name, each folder in it followed by its own entries down to depth. It follows no link below the first.
func (s *Service) ListInVolume(ctx context.Context, caller Caller, place VolumePlace, depth int) ([]VolumeEntry, error) {
	if depth > maxVolumeDepth {
		return nil, invalid("depth can be up to %d", maxVolumeDepth)
	}
	var listing volumeListing
	err := s.inVolume(ctx, caller, place, agent.FileList, VolumeChange{}, func(c *volumeCall) error {
		listing = volumeListing{volumeCall: c}
		return listing.walk(ctx, c.path, depth)
	})
	return listing.entries, err
}

type volumeListing struct {
	*volumeCall
	entries []VolumeEntry
	bytes   int
}

func (l *volumeListing) walk(ctx context.Context, folder string, depth int) error {
	for after, more := "", true; more; {
		page, err := l.ask(ctx, folder, []byte(after))
		if err != nil {
			return err
		}
		for _, found := range page.Entries {
			after = path.Base(string(found.Path))
			entry := describeVolumeEntry(path.Join(folder, after), found)
			l.entries, l.bytes = append(l.entries, entry), l.bytes+len(entry.Path)+len(entry.Target)+len(entry.Owner)+len(entry.Group)
			if len(l.entries) > maxVolumeListing || l.bytes > maxVolumeListingBytes {
				return api.Problemf(api.CodeTooLarge, "the list is over the limit of %d entries or %d MiB of names; ask for less depth", maxVolumeListing, maxVolumeListingBytes>>20)
			}
			if depth > 1 && entry.Type == api.TypeDirectory {
				// It may have been removed since.
				if err := l.walk(ctx, entry.Path, depth-1); err != nil && api.CodeOf(err) != api.CodeFileNotFound {
					return err
				}
			}
		}
		more = page.More && len(page.Entries) > 0
	}
	return nil
}
