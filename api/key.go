package api

import (
	"slices"
	"strings"
	"time"
)

// Role is what a key may do.
type Role string

// The roles. Each key's role can do all that those before it can.
const (
	// RoleSandbox is a token's. It works inside one sandbox, and nowhere else.
	RoleSandbox Role = "sandbox"
	// RoleViewer reads a project's records, and nothing inside a sandbox.
	RoleViewer Role = "viewer"
	// RoleMember uses a project.
	RoleMember Role = "member"
	// RoleAdmin manages an organisation's projects, keys, ceilings and credentials.
	RoleAdmin Role = "admin"
	// RoleOperator manages every organisation, and their quotas.
	RoleOperator Role = "operator"
)

var keyRoles = []Role{RoleViewer, RoleMember, RoleAdmin, RoleOperator}

// AtLeast reports whether both are keys' roles, and r can do all that other can.
func (r Role) AtLeast(other Role) bool {
	needed := slices.Index(keyRoles, other)
	return needed >= 0 && slices.Index(keyRoles, r) >= needed
}

// Key describes an API key or a sandbox's token. Its secret is not stored.
type Key struct {
	ID                string     `json:"id"`
	Organisation      string     `json:"organisation"`
	Project           string     `json:"project"`
	Name              string     `json:"name"`
	Role              Role       `json:"role" enum:"sandbox,viewer,member,admin,operator"`
	Sandbox           string     `json:"sandbox,omitempty" doc:"A token's sandbox."`
	RequestsPerMinute *int64     `json:"requests_per_minute,omitempty" doc:"A token's own limit."`
	CreatedBy         string     `json:"created_by,omitempty" doc:"A key's id, or operator:NAME."`
	CreatedAt         time.Time  `json:"created_at"`
	ExpiresAt         *time.Time `json:"expires_at,omitempty"`
	RevokedAt         *time.Time `json:"revoked_at,omitempty"`
}

// CreateKey asks for an API key.
type CreateKey struct {
	Name         string `json:"name" minLength:"1" maxLength:"128"`
	Role         Role   `json:"role,omitempty" enum:"viewer,member,admin,operator" doc:"Defaults to member. It cannot be above the caller's."`
	Organisation string `json:"organisation,omitempty" minLength:"1" maxLength:"128" doc:"Defaults to the caller's."`
	Project      string `json:"project,omitempty" minLength:"1" maxLength:"128" doc:"Defaults to the caller's, and is needed with another organisation."`
	TTLSeconds   int    `json:"ttl_seconds,omitempty" minimum:"1" maximum:"315360000" doc:"It expires after this long, or when the caller's key does if that is sooner."`
}

// IssuedKey is a new key. No other answer has its secret.
type IssuedKey struct {
	Key
	Secret string `json:"key"`
}

// CreateToken asks for a token that works inside one sandbox. Every field is optional.
type CreateToken struct {
	Name              string `json:"name,omitempty" maxLength:"128"`
	TTLSeconds        int    `json:"ttl_seconds,omitempty" minimum:"1" maximum:"315360000" doc:"It expires after this long. It always ends with its sandbox, and with the key that made it."`
	RequestsPerMinute *int64 `json:"requests_per_minute,omitempty" minimum:"1" maximum:"1000000" doc:"A limit of its own, within the project's."`
}

// IssuedToken is a new token. No other answer has its secret, which is sent as a key is.
type IssuedToken struct {
	Key
	Secret string `json:"token"`
}

// E2BKey spells an API key as E2B's SDKs want it. Either spelling works on every route.
func E2BKey(key string) string { return "e2b_" + strings.TrimPrefix(key, "yurt_") }
