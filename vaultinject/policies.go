package vaultinject

import (
	"embed"
	"strings"
	"text/template"

	"github.com/yurt-sandbox/yurt/terraform/platform/policies"
)

// Policies returns the HCL of each policy that Setup writes, by name. authAccessor
// is the accessor of the auth mount.
func Policies(m Mounts, authAccessor string) map[string]string {
	texts := map[string]string{
		"credentials": m.Credentials, "transit": m.Transit, "pki": m.PKI,
		"accessor": authAccessor, "signing_key": signingKey, "wrapping_key": wrappingKey,
	}
	lists := map[string][]string{"claims": scopeClaims()}
	for _, kind := range kindsNarrowestFirst {
		lists["kinds"] = append(lists["kinds"], string(kind))
	}
	return map[string]string{
		m.ControlPolicy():         policies.Vault("control", texts, lists),
		m.GatewayPolicy():         policies.Vault("gateway", texts, lists),
		m.rolePolicy(sandboxRole): policies.Vault(sandboxRole, texts, lists),
		m.rolePolicy(forgetRole):  policies.Vault(forgetRole, texts, lists),
	}
}

// These are the policies that Terraform never writes.
//
//go:embed policies/*.hcl.tmpl
var policyFiles embed.FS

var policyTemplates = template.Must(template.New("").Delims("[[", "]]").ParseFS(policyFiles, "policies/*.hcl.tmpl"))

func renderPolicy(name string, data any) string {
	var text strings.Builder
	if err := policyTemplates.ExecuteTemplate(&text, name+".hcl.tmpl", data); err != nil {
		panic(err) // Only a mistake in an embedded template can cause this.
	}
	return text.String()
}
