package controlplane

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	"github.com/yurt-sandbox/yurt/internal/version"
)

// builderWait is the longest that a create may wait, since a build would rather queue than fail.
const builderWait = 600.0

// bench is a disk that steps change. It has a sandbox only while one is needed.
type bench struct {
	*build
	// template is the host's that it starts as, while disk is unset.
	template string
	disk     store.Snapshot
	sandbox  string
	online   bool
}

// identity changes whenever the disk's content may.
func (w *bench) identity() any {
	if w.disk.ID != "" {
		return []any{w.disk.ID, w.spec.Resources.DiskMB}
	}
	return []any{w.template, version.Number, w.spec.Resources.DiskMB}
}

// step takes the disk that these inputs gave before, or else has change make it.
func (w *bench) step(ctx context.Context, title string, inputs any, change func() error) error {
	key := fmt.Sprintf("%x", sha256.Sum256([]byte(asJSON([]any{w.identity(), inputs}))))
	cached, err := store.Snapshot{}, store.ErrNotFound
	if !w.spec.NoCache {
		cached, err = w.store.CachedStep(ctx, w.row.Project, key)
	}
	if err == nil {
		w.log.note("=> %.200s (cached)", title)
		w.close()
		w.disk = cached
	}
	if !errors.Is(err, store.ErrNotFound) {
		return err
	}
	w.log.note("=> %.200s", title)
	if err := w.open(ctx); err != nil {
		return err
	}
	if err := change(); err != nil {
		return err
	}
	w.disk, err = w.keep(ctx, key)
	return err
}

// open boots the disk, unless it has a sandbox.
func (w *bench) open(ctx context.Context) error {
	if w.sandbox != "" {
		return nil
	}
	deadline, _ := ctx.Deadline()
	create := api.CreateSandbox{
		Template: w.template, Resources: w.spec.Resources, Metadata: builderLabels(w.row), WaitSeconds: new(builderWait),
		IdleTimeoutSeconds: new(0), TTLSeconds: int((time.Until(deadline) + time.Minute).Seconds()),
	}
	var from *origin
	if w.disk.ID != "" {
		from = &origin{snapshot: w.disk, boot: true, reason: "it was made for build " + w.row.ID}
	}
	if w.disk.ID == "" || w.spec.Snapshot == "" {
		// The size that a cached step ran at must not become the template's.
		create.Resources = sizeOr(create.Resources, task.DefaultResources)
		create.Resources.DiskMB = cmp.Or(w.spec.Resources.DiskMB, w.disk.Shape.Resources.DiskMB, create.Resources.DiskMB)
	}
	sandbox, err := w.create(ctx, w.caller, create, from)
	if err == nil {
		w.sandbox, w.online = sandbox.ID, false
	}
	return err
}

// connect comes after any layers, which would replace the certificate stores that it adds to.
func (w *bench) connect(ctx context.Context, network *api.Network) (err error) {
	if network != nil && !w.online {
		_, err = w.SetNetwork(ctx, w.caller, w.sandbox, *network)
		w.online = true
	}
	return err
}

func (w *bench) close() {
	if w.sandbox != "" {
		// If this fails, the end of the build does it.
		_, _ = w.DeleteSandbox(w.life, w.caller, w.sandbox)
		w.sandbox = ""
	}
}

// keep stores the disk as a step's, or with no key the whole VM as a base.
func (w *bench) keep(ctx context.Context, key string) (store.Snapshot, error) {
	g, err := w.guest(ctx, w.caller, w.sandbox)
	if err != nil {
		return store.Snapshot{}, err
	}
	projectKey, err := w.snapshotKey(ctx, w.row.Project)
	if err != nil {
		return store.Snapshot{}, err
	}
	snapshot, err := w.store.BeginBuildSnapshot(ctx, g.row, key)
	if err == nil {
		err = w.capture(ctx, hostapi.Capture{DiskOnly: key != ""}, snapshot)
	}
	if err == nil {
		snapshot, err = w.store.Snapshot(ctx, snapshot.ID)
	}
	if err == nil && snapshot.Unflushed {
		err = api.Problemf(api.CodeUnavailable, "the build's sandbox did not write its files to its disk in time")
	}
	if err != nil {
		return snapshot, err
	}
	return w.storeSnapshot(ctx, snapshot, projectKey)
}

// lay has the guest's agent place the tar that write makes.
func (w *bench) lay(ctx context.Context, verb agent.FileVerb, upload Upload, write func(io.Writer) error) error {
	reader, writer := io.Pipe()
	written := make(chan struct{})
	go func() {
		defer close(written)
		_ = writer.CloseWithError(contained(func() error { return write(writer) }))
	}()
	upload.Content, upload.Size = reader, -1
	_, err := w.upload(ctx, w.caller, w.sandbox, verb, upload)
	_ = reader.Close()
	<-written
	return err
}
