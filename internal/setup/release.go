package setup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

// How long a server may stay silent before the first byte. Nobody should wait
// long for something that they can do without.
const (
	requiredPatience = 30 * time.Second
	optionalPatience = 5 * time.Second
)

var errNoDownloads = errors.New("turned off by YURT_NO_DOWNLOADS")

// A release is an archive, zip or gzipped tar, published by a tool's makers.
type release struct {
	url     string
	sha256  string
	members map[string]string // path in the archive to program name
}

func (r release) String() string { return r.url }

func (release) unavailable(m *machine) error {
	if m.noDownloads {
		return errNoDownloads
	}
	if runtime.GOARCH != "amd64" {
		return errors.New("built for x86-64 only")
	}
	return nil
}

func (r release) install(ctx context.Context, in *installer, t tool) error {
	stage, err := os.MkdirTemp(in.scratchDir(), t.name)
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(stage) }()

	archive, err := os.Create(filepath.Join(stage, ".archive"))
	if err != nil {
		return err
	}
	defer func() { _ = archive.Close() }()
	patience := requiredPatience
	if t.optional() {
		patience = optionalPatience
	}
	sum, err := download(ctx, archive, r.url, patience)
	if err != nil {
		return err
	}
	if sum != r.sha256 {
		return fmt.Errorf("its SHA-256 is %s, not the pinned %s", sum, r.sha256)
	}

	walk := walkTarGz
	if strings.HasSuffix(r.url, ".zip") {
		walk = walkZip
	}
	if err := extract(walk, archive, r.members, stage); err != nil {
		return fmt.Errorf("unpack: %w", err)
	}
	for _, program := range r.members {
		if err := in.publish(filepath.Join(stage, program), program); err != nil {
			return err
		}
	}
	return nil
}
