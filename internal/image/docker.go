package image

import (
	"context"
	"io"
	"slices"
)

func dockerRecipe() recipe {
	return diskRecipe("docker", slices.Concat([]string{"--include=docker.io,kmod"}, baseOptions))
}

// LoadDocker is LoadBase for an image that only tests use: the base with the
// packages of examples/docker/Dockerfile.
func LoadDocker(ctx context.Context, progress io.Writer) (Disk, error) {
	return dockerRecipe().loadDisk(ctx, progress)
}

// DockerCached reports whether that image can be loaded without root or a network.
func DockerCached() bool {
	_, err := readManifest(dockerRecipe().dir())
	return err == nil
}
