// Package setup finds the programs that Yurt needs and installs the missing ones.
//
// A copy already on the machine always wins. Otherwise each tool has a list of
// routes, tried in order until one yields a usable copy: apt, conda-forge through
// micromamba, then the makers' own release, pinned by SHA-256.
package setup

import (
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
)

// Purpose is what the machine is being set up to do.
type Purpose int

// Each includes those before it.
const (
	// Direct is a stack with no Nomad and no Consul.
	Direct Purpose = iota
	Run
	Bench
	Test
	Fleet
)

func (p Purpose) includes(other Purpose) bool { return p >= other }

// command is what installs p's tools.
func (p Purpose) command() string {
	return "yurt setup" + [...]string{Bench: " --for bench", Test: " --for test", Fleet: " --for fleet"}[p]
}

// ToolsDir is where programs that apt does not manage are installed, each as bin/<name>.
func ToolsDir() string {
	dir := cmp.Or(os.Getenv("YURT_TOOLS_DIR"), "/opt/yurt/tools")
	if abs, err := filepath.Abs(dir); err == nil {
		return abs
	}
	return dir
}

// Find returns the absolute path of a usable copy of the named program. It looks
// on PATH, in the tools directory, then where distributions keep such programs.
func Find(name string) (string, error) { return thisMachine().find(name) }

// Check reports on every program that p needs. It changes nothing and needs no root.
func Check(p Purpose) []Finding { return thisMachine().check(p) }

// Pending reports whether Install would try anything.
func Pending(p Purpose) bool { return len(thisMachine().pending(p)) > 0 }

// Install gets whatever p needs and the machine lacks, which takes root. It is
// idempotent and safe to run from several processes at once. It carries on past a
// tool that it cannot get, and its error gives the cause for each route tried.
// An optional tool that cannot be had is a line on progress, not an error.
func Install(ctx context.Context, p Purpose, progress io.Writer) error {
	if progress == nil {
		progress = io.Discard
	}
	return thisMachine().install(ctx, p, progress)
}
