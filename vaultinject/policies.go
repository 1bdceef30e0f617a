package vaultinject

import (
	"embed"
	"strings"
	"text/template"

	"github.com/yurt-sandbox/yurt/api"
)

//go:embed policies/*.hcl.tmpl
var policyFiles embed.FS

// Double braces are left for Vault's own templating.
var policyTemplates = template.Must(template.New("").Delims("[[", "]]").ParseFS(policyFiles, "policies/*.hcl.tmpl"))

// Policies returns the HCL of each policy that Setup writes, by name. authAccessor
// is the accessor of the auth mount.
func Policies(m Mounts, authAccessor string) map[string]string {
	settings := struct {
		Mounts
		Accessor, SigningKey, WrappingKey string
		Claims                            []string
		Kinds                             []api.Scope
	}{m, authAccessor, signingKey, wrappingKey, scopeClaims(), kindsNarrowestFirst}
	return map[string]string{
		m.ControlPolicy():         renderPolicy("control", settings),
		m.GatewayPolicy():         renderPolicy("gateway", settings),
		m.rolePolicy(sandboxRole): renderPolicy(sandboxRole, settings),
		m.rolePolicy(forgetRole):  renderPolicy(forgetRole, settings),
	}
}

func renderPolicy(name string, data any) string {
	var text strings.Builder
	if err := policyTemplates.ExecuteTemplate(&text, name+".hcl.tmpl", data); err != nil {
		panic(err) // Only a mistake in an embedded template can cause this.
	}
	return text.String()
}
