// Package jobs embeds what `yurt up` gives to Nomad.
package jobs

import _ "embed"

// Pool is the warm pool's job file.
//
//go:embed pool.nomad.hcl
var Pool string

// ControlPolicy is the control plane's ACL policy.
//
//go:embed nomad/control.policy.hcl
var ControlPolicy string
