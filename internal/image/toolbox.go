package image

import (
	_ "embed"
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

// toolboxOptions add node, npm, a headless JRE and uv. They come before the base's, whose hook takes away the resolver.
var toolboxOptions = []string{
	"--include=nodejs,npm,default-jre-headless",
	// The host may reach its package index through a proxy that only it trusts.
	"--customize-hook=upload /etc/ssl/certs/ca-certificates.crt /tmp/host-roots.pem",
	"--customize-hook=cat >\"$1/tmp/Get.java\" <<'END_OF_SOURCE'\n" + javaClient + "END_OF_SOURCE",
	"--customize-hook=chroot \"$1\" sh -s " + ToolboxClassPath + " <<'END_OF_SCRIPT'\n" + toolboxScript + "END_OF_SCRIPT",
}
