package controlplane

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/controlplane/dockerfile"
	"github.com/yurt-sandbox/yurt/controlplane/registry"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

const (
	// templatePrefix, in a FROM, names a template where an image would be.
	templatePrefix   = "yurt/"
	maxDefaultsBytes = 1 << 20
)

// base is what a stage starts from: a host's template, which an image is unpacked into, or a version's disk.
type base struct {
	template string
	image    *registry.Image
	disk     store.Snapshot
	config   dockerfile.Config
}

// describe finds what a FROM names.
func (b *build) describe(ctx context.Context, name string) (dockerfile.Config, error) {
	if found, ok := b.bases[name]; ok {
		return found.config, nil
	}
	template, ours := strings.CutPrefix(name, templatePrefix)
	switch {
	case !ours && name != dockerfile.Scratch:
		return b.describeImage(ctx, name)
	case !ours || slices.Contains(b.hostTemplates(), template):
		found := base{template: template}
		if template == dockerfile.Scratch {
			found.config.WorkDir = "/"
		}
		b.bases[name] = found
		return found.config, nil
	}
	version, err := b.parentVersion(ctx, template)
	if err != nil {
		return dockerfile.Config{}, err
	}
	found := base{config: version.Launch.Config}
	if found.disk, err = b.store.Snapshot(ctx, version.Disk); err == nil && found.disk.Kind != store.KindTemplate {
		found.config.Defaults, err = b.readDefaults(ctx, found.disk)
		// An ENV could not override them as the sandbox's own.
		found.disk.Env = map[string]string{}
	}
	b.log.note("%s is version %s", name, version.ID)
	b.bases[name] = found
	return found.config, err
}

// parentVersion takes a snapshot as a version that has only a disk.
func (b *build) parentVersion(ctx context.Context, template string) (store.Build, error) {
	if snapshotID.MatchString(template) {
		snapshot, err := b.ownedSnapshot(ctx, b.caller, template)
		return store.Build{ID: snapshot.ID, Disk: snapshot.ID}, cmp.Or(err, requireReady(snapshot))
	}
	parsed, ok := task.ParseTemplate(template)
	if !ok || parsed.Project != "" {
		return store.Build{}, b.unknownTemplate(ctx, b.row.Project, template)
	}
	return b.version(ctx, b.row.Project, parsed)
}

// readDefaults is for a version that was a sandbox's snapshot, whose own template may be long gone.
func (b *build) readDefaults(ctx context.Context, disk store.Snapshot) (agent.Defaults, error) {
	w, defaults := &bench{build: b, disk: disk}, agent.Defaults{Env: map[string]string{}}
	defer w.close()
	if err := w.open(ctx); err != nil {
		return defaults, err
	}
	var text bytes.Buffer
	err := b.Download(ctx, b.caller, w.sandbox, Download{
		Place: api.Place{Path: agent.DefaultsFile, User: "root"}, Length: maxDefaultsBytes, Begin: func(api.File, string) (io.Writer, error) { return &text, nil },
	})
	if api.CodeOf(err) == api.CodeFileNotFound {
		err = nil
	} else if err == nil && (json.Unmarshal(text.Bytes(), &defaults) != nil || defaults.Env == nil) {
		return defaults, invalid("the template's %s is damaged", agent.DefaultsFile)
	}
	maps.Copy(defaults.Env, disk.Env)
	return defaults, err
}

func (b *build) describeImage(ctx context.Context, name string) (config dockerfile.Config, _ error) {
	reference, err := registry.Parse(name)
	if err != nil {
		return config, err
	}
	puller, err := b.puller(ctx, b.row.Project)
	if err != nil {
		return config, err
	}
	if b.login != nil {
		// A recipe pulls one image, and a puller asks only about that one's registry.
		puller.Login = func(context.Context, string) (api.RegistryLogin, error) { return *b.login, nil }
	}
	image, err := puller.Describe(ctx, reference)
	if err != nil {
		return config, err
	}
	from := image.Config
	if len(from.OnBuild) > 0 && b.spec.Dockerfile != "" {
		return config, invalid("image %s has ONBUILD triggers, which are not supported", name)
	}
	config = dockerfile.Config{Defaults: agent.Defaults{User: from.User, WorkDir: path.Join("/", from.WorkingDir), Env: map[string]string{}}, Shell: from.Shell, Entrypoint: from.Entrypoint, Cmd: from.Cmd}
	for _, entry := range from.Env {
		variable, value, _ := strings.Cut(entry, "=")
		config.Env[variable] = value
	}
	b.log.note("%s is %s", name, image.Digest)
	b.bases[name] = base{template: dockerfile.Scratch, image: image, config: config}
	return config, checkText("the image's configuration", strings.Join(slices.Concat(from.Env, from.Shell, from.Entrypoint, from.Cmd, []string{from.User, from.WorkingDir}), " "))
}

// startFrom returns a bench whose disk is the base's.
func (b *build) startFrom(ctx context.Context, name string) (*bench, error) {
	from := b.bases[name]
	w := &bench{build: b, template: from.template, disk: from.disk}
	if from.image == nil {
		return w, nil
	}
	return w, w.step(ctx, "FROM "+name, from.image.Layers, func() error {
		for i, layer := range from.image.Layers {
			b.log.note("Unpacking layer %d of %d, %.1f MB", i+1, len(from.image.Layers), float64(layer.Size)/1e6)
			if err := w.lay(ctx, agent.FileLayer, Upload{Place: api.Place{Path: "/"}}, func(tar io.Writer) error { return from.image.Read(ctx, layer, tar) }); err != nil {
				return err
			}
		}
		return nil
	})
}
