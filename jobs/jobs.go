// Package jobs embeds the Nomad jobs that `yurt up` runs.
package jobs

import _ "embed"

// Pool is the warm pool's job file.
//
//go:embed pool.nomad.hcl
var Pool string
