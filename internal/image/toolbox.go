package image

import (
	"context"
	_ "embed"
	"io"
	"slices"
)

// ToolboxClassPath is where the toolbox keeps the Java class Get, which prints
// the body at a URL. Compiling it in an emulated guest would take a minute.
const ToolboxClassPath = "/opt/toolbox"

var (
	//go:embed toolbox.sh
	toolboxScript string
	//go:embed Get.java
	javaClient string
)

func toolboxRecipe() recipe {
	// These hooks come before the base's, which takes away the resolver.
	return diskRecipe("toolbox", slices.Concat([]string{
		"--include=nodejs,npm,default-jre-headless",
		// The host may reach its package index through a proxy that only it trusts.
		"--customize-hook=upload /etc/ssl/certs/ca-certificates.crt /tmp/host-roots.pem",
		"--customize-hook=cat >\"$1/tmp/Get.java\" <<'END_OF_SOURCE'\n" + javaClient + "END_OF_SOURCE",
		"--customize-hook=chroot \"$1\" sh -s " + ToolboxClassPath + " <<'END_OF_SCRIPT'\n" + toolboxScript + "END_OF_SCRIPT",
	}, baseOptions))
}

// LoadToolbox is LoadBase for an image that only tests use: the base with node,
// npm, a headless JRE and uv.
func LoadToolbox(ctx context.Context, progress io.Writer) (Disk, error) {
	return toolboxRecipe().loadDisk(ctx, progress)
}

// ToolboxCached reports whether the toolbox can be loaded without root or a network.
func ToolboxCached() bool {
	_, err := readManifest(toolboxRecipe().dir())
	return err == nil
}
