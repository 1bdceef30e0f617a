package image

import (
	_ "embed"
	"slices"
)

// ToolboxClassPath is where the full toolbox keeps the Java class Get, which prints
// the body at a URL. Compiling it in an emulated guest would take a minute.
const ToolboxClassPath = "/opt/toolbox"

//go:embed Get.java
var javaClient string

// toolboxOptions add node and uv. They come before the base's, whose hook takes away the resolver.
var toolboxOptions = []string{
	"--include=nodejs",
	// The host may reach its package index through a proxy that only it trusts.
	"--customize-hook=upload /etc/ssl/certs/ca-certificates.crt /tmp/host-roots.pem",
	`--customize-hook=umask 022; chroot "$1" pip install --quiet --no-cache-dir --only-binary :all: --cert /tmp/host-roots.pem uv==0.12.21`,
	`--customize-hook=rm "$1/tmp/host-roots.pem"`,
}

// fullToolboxOptions also add npm and a headless JRE, which are hundreds of packages.
var fullToolboxOptions = slices.Concat(toolboxOptions, []string{
	"--include=npm,default-jre-headless",
	"--customize-hook=cat >\"$1/tmp/Get.java\" <<'END_OF_SOURCE'\n" + javaClient + "END_OF_SOURCE",
	// Debian's JRE has the compiler's module, though not its launcher.
	`--customize-hook=umask 022; chroot "$1" java --module jdk.compiler/com.sun.tools.javac.Main -d ` + ToolboxClassPath + ` /tmp/Get.java`,
	`--customize-hook=rm "$1/tmp/Get.java"`,
})
