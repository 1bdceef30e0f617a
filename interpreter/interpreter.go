// Package interpreter holds the server that runs inside the code interpreter's sandboxes.
package interpreter

import "embed"

const (
	// Template is the name that E2B's code interpreter SDKs ask for.
	Template = "code-interpreter-v1"
	// WarmURL answers a POST once the server's kernel has imported and used its libraries.
	WarmURL = "http://127.0.0.1:49999/warm"
)

// Files are the server's Python package, and the file that has the guest's agent start it.
//
//go:embed yurt_interpreter/*.py yurt-service.json
var Files embed.FS
