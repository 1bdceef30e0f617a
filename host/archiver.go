package host

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/host/archive"
	"github.com/yurt-sandbox/yurt/host/archive/bucket"
)

// answerTimeout is how long a store may be silent before a transfer has begun. A VM
// may be stopped meanwhile.
const answerTimeout = 15 * time.Second

// archiver implements hostapi.Archive.
type archiver struct {
	// life bounds a transfer. A caller that hangs up will be back for it.
	life    context.Context
	bucket  bucket.Bucket
	store   *archive.Store
	shelf   hostapi.Shelf
	slots   hostapi.Slots
	log     *slog.Logger
	flights singleflight.Group
}

func spaceName(project int64) string {
	if project == 0 {
		return archive.TemplatesName
	}
	return fmt.Sprint("project-", project)
}

func spaceOf(transfer hostapi.Transfer) (archive.Space, error) {
	space, err := archive.Project(spaceName(transfer.Project), transfer.Key)
	if err != nil {
		return space, api.Problemf(api.CodeInvalidRequest, "%v", err)
	}
	return space, nil
}

// share runs work once for all the callers that ask for key while it runs.
func share[T any](ctx context.Context, a *archiver, key string, work func() (T, error)) (result T, err error) {
	select {
	case done := <-a.flights.DoChan(key, func() (any, error) { return work() }):
		result, _ = done.Val.(T)
		return result, done.Err
	case <-ctx.Done():
		return result, context.Cause(ctx)
	}
}

// probe finds out soon whether the store answers at all.
func (a *archiver) probe() error {
	ctx, cancel := context.WithTimeout(a.life, answerTimeout)
	defer cancel()
	return bucket.Probe(ctx, a.bucket)
}

// explain words a failure of the store for a tenant. Its text goes to the log alone.
func (a *archiver) explain(ctx context.Context, id string, err error) error {
	if err == nil || api.CodeOf(err) != "" {
		return err
	}
	a.log.WarnContext(ctx, "the snapshot store failed", "snapshot", id, "error", err)
	damage, damaged := errors.AsType[*archive.ObjectError](err)
	switch {
	case a.life.Err() != nil:
		return api.Problemf(api.CodeUnavailable, "the host's service is stopping")
	case damaged:
		return api.Problemf(api.CodeSnapshotUnusable, "snapshot %s cannot be read: %v", id, damage.Cause)
	case errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT):
		return api.Problemf(api.CodeDiskFull, "the disk that snapshots are kept on is full; delete sandboxes or snapshots, or free some space")
	default:
		return api.Problemf(api.CodeStorageUnavailable, "the snapshot store is not answering, or has refused; the host's log has the cause")
	}
}

// fromDriver keeps a driver that is away from being taken for the store.
func fromDriver(err error) error {
	if err == nil || api.CodeOf(err) != "" {
		return err
	}
	return api.Problemf(api.CodeUnavailable, "%v", err)
}

// open finds a stored snapshot and this host's files of it, either of which may be missing.
func (a *archiver) open(space archive.Space, id string) (local archive.Local, err error) {
	if id == "" {
		return local, nil
	}
	local.Manifest, err = a.store.Open(a.life, space, id)
	if _, unusable := errors.AsType[*archive.ObjectError](err); err != nil && !unusable {
		return local, err
	}
	_, files, _ := a.shelf.Lend(a.life, id)
	local.Files = archive.Files(files)
	return local, nil
}

func release(local archive.Local) { hostapi.Files(local.Files).Close() }

func (a *archiver) Store(ctx context.Context, transfer hostapi.Transfer) (hostapi.Stored, error) {
	stored, err := share(ctx, a, "store "+transfer.Snapshot, func() (hostapi.Stored, error) { return a.save(transfer) })
	return stored, a.explain(ctx, transfer.Snapshot, err)
}

func (a *archiver) save(transfer hostapi.Transfer) (stored hostapi.Stored, err error) {
	defer uploads.since(time.Now(), &err)
	space, err := spaceOf(transfer)
	if err = cmp.Or(err, a.probe()); err != nil {
		return stored, err
	}
	described, files, err := a.shelf.Lend(a.life, transfer.Snapshot)
	if err != nil {
		return stored, fromDriver(err)
	}
	defer files.Close()
	parent, err := a.open(space, transfer.Parent)
	if err == nil && parent.Manifest == nil {
		release(parent)
		parent, err = a.storeLineage(described.Lineage)
	}
	if err != nil {
		return stored, err
	}
	defer release(parent)
	metadata, _ := json.Marshal(described)
	manifest, cost, err := a.store.Save(a.life, space, archive.Snapshot{ID: transfer.Snapshot, Metadata: metadata, Files: archive.Files(files), Parent: parent})
	if err != nil {
		return stored, err
	}
	uploads.bytes.Add(float64(cost.Transferred))
	stored = hostapi.Stored{Bytes: cost.Transferred, OwnBytes: manifest.OwnBytes(), Shared: strings.Fields(described.Template + " " + described.Base)}
	if err := a.shelf.MarkStored(a.life, transfer.Snapshot); err != nil {
		// The copy then stays on the host until the snapshot is deleted.
		a.log.Warn("cannot mark a snapshot as stored", "snapshot", transfer.Snapshot, "error", err)
	}
	return stored, nil
}

// storeLineage returns the nearest shared ancestor, and stores those that are missing.
func (a *archiver) storeLineage(lineage hostapi.Lineage) (nearest archive.Local, err error) {
	for _, id := range []string{lineage.Template, lineage.Base} {
		local, err := a.open(archive.Templates(), id)
		if err == nil && local.Manifest == nil && local.Files.Disk != nil {
			local.Manifest, err = share(a.life, a, "store "+id, func() (*archive.Manifest, error) {
				manifest, cost, err := a.store.Save(a.life, archive.Templates(), archive.Snapshot{ID: id, Files: local.Files, Parent: nearest})
				uploads.bytes.Add(float64(cost.Transferred))
				return manifest, err
			})
		}
		if err == nil && local.Manifest != nil {
			nearest, local = local, nearest
		}
		if release(local); err != nil {
			release(nearest)
			return archive.Local{}, err
		}
	}
	return nearest, nil
}

func (a *archiver) Purge(ctx context.Context, transfer hostapi.Transfer) error {
	if transfer.Project != 0 {
		// With no copy here and no upload in flight, this host cannot store it again.
		if err := a.slots.DropSnapshot(ctx, transfer.Snapshot); err != nil {
			return err
		}
		_, _ = share(ctx, a, "store "+transfer.Snapshot, func() (hostapi.Stored, error) {
			return hostapi.Stored{}, api.Problemf(api.CodeSnapshotNotFound, "snapshot %s has been deleted", transfer.Snapshot)
		})
	}
	return a.explain(ctx, transfer.Snapshot, a.store.Delete(ctx, spaceName(transfer.Project), transfer.Snapshot))
}

func (a *archiver) Collect(ctx context.Context) error {
	_, err := share(ctx, a, "collect", func() (int, error) {
		ctx, cancel := context.WithTimeout(a.life, archive.SaveLimit)
		defer cancel()
		return a.store.Collect(ctx)
	})
	return fromDriver(err)
}
