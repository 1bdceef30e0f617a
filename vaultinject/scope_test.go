package vaultinject_test

import (
	"fmt"
	"testing"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/vaultinject"
)

// A change of spelling would orphan every stored credential.
func TestScopes(t *testing.T) {
	for want, tenant := range map[string]vaultinject.Tenant{
		"[]":                {},
		"[org-1]":           {Org: 1, UserID: "abc"},
		"[sandbox-s3]":      {Sandbox: "s3", Ancestors: []string{"s2"}},
		"[project-2 org-1]": {Org: 1, Project: 2, Sandbox: "../org-2"},
		"[sandbox-s3 user-2-ba7816bf8f01cfea414140de5dae2223b00361a3 project-2 org-1]": {Org: 1, Project: 2, UserID: "abc", Sandbox: "s3"},
	} {
		Equal(t, fmt.Sprint(tenant), fmt.Sprint(tenant.Scopes()), want)
	}
}
