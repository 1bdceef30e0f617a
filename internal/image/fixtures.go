package image

import (
	"context"
	"io"
	"slices"
)

// A Fixture is the base image with more in it, which only tests use.
type Fixture string

// The fixtures. Docker and Browser have the packages of the examples with those names.
const (
	Toolbox     Fixture = "toolbox"
	FullToolbox Fixture = "full-toolbox"
	Docker      Fixture = "docker"
	Browser     Fixture = "browser"
)

func (f Fixture) recipe() recipe {
	return diskRecipe(string(f), slices.Concat(map[Fixture][]string{
		Toolbox: toolboxOptions, FullToolbox: fullToolboxOptions, Docker: {"--include=docker.io,kmod"}, Browser: {"--include=chromium,libnss3-tools,fonts-liberation"},
	}[f], baseOptions))
}

// Load is LoadBase for a fixture.
func (f Fixture) Load(ctx context.Context, progress io.Writer) (Disk, error) {
	return f.recipe().loadDisk(ctx, progress)
}

// Cached reports whether it can be loaded without root or a network.
func (f Fixture) Cached() bool {
	_, err := readManifest(f.recipe().dir())
	return err == nil
}

// Template is the name that tests install it under.
func (f Fixture) Template() string { return "test-" + string(f) }
