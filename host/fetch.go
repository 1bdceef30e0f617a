package host

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/host/archive"
)

func (a *archiver) Fetch(ctx context.Context, transfer hostapi.Transfer) error {
	key := fmt.Sprint("fetch ", transfer.Snapshot, transfer.DiskOnly, transfer.Replace)
	_, err := share(ctx, a, key, func() (struct{}, error) { return struct{}{}, a.load(transfer) })
	return a.explain(ctx, transfer.Snapshot, err)
}

func (a *archiver) load(transfer hostapi.Transfer) (err error) {
	described, have, err := a.shelf.Lend(a.life, transfer.Snapshot)
	have.Close()
	if whole := have.Memory != nil || described.Class == ""; err == nil && !transfer.Replace && (whole || transfer.DiskOnly) {
		return nil
	}
	defer fetches.since(time.Now(), &err)
	space, err := spaceOf(transfer)
	if err = cmp.Or(err, a.probe()); err != nil {
		return err
	}
	manifest, err := a.store.Open(a.life, space, transfer.Snapshot)
	if err != nil {
		return err
	}
	if described = (hostapi.Snapshot{}); json.Unmarshal(manifest.Metadata(), &described) != nil || described.Version != hostapi.SnapshotVersion {
		return api.Problemf(api.CodeSnapshotUnusable, "snapshot %s has format %d, and this host reads %d", transfer.Snapshot, described.Version, hostapi.SnapshotVersion)
	}
	near, err := a.nearest(described.Lineage)
	if err != nil {
		return err
	}
	defer release(near)

	blank, err := a.shelf.Blank(a.life)
	if err != nil {
		return fromDriver(err)
	}
	defer blank.Close()
	files := blank
	if transfer.DiskOnly || described.Class == "" {
		files.Memory, files.State = nil, nil
	}
	// A copy that failed may have got its damage from these very files.
	cost, err := a.store.Load(a.life, manifest, archive.Files(files), archive.LoadOptions{Near: near, TrustNear: !transfer.Replace})
	if fetches.bytes.Add(float64(cost.Transferred)); err != nil {
		return err
	}
	return fromDriver(a.shelf.Admit(a.life, transfer.Snapshot, described, files))
}

// nearest finds the shared files on this host that spare a fetch the most.
func (a *archiver) nearest(lineage hostapi.Lineage) (archive.Local, error) {
	for _, id := range []string{lineage.Base, lineage.Template} {
		local, err := a.open(archive.Templates(), id)
		if err != nil || local.Manifest != nil && local.Files.Disk != nil {
			return local, err
		}
		release(local)
	}
	return archive.Local{}, nil
}
