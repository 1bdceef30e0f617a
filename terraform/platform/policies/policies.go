// Package policies gives Go the Vault and Consul policies of the Terraform module
// around it, so that `yurt up` and a fleet have one source.
package policies

import (
	"embed"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// Consul's rules for the control plane, for a host's service, and for those who only look.
var (
	//go:embed consul-control.hcl
	ConsulControl string
	//go:embed consul-reader.hcl
	ConsulReader string
	//go:embed consul-host.hcl
	ConsulHost string
)

var (
	//go:embed vault-*.hcl.tftpl
	templates embed.FS
	//go:embed vault-self.hcl
	self string
)

// Vault renders a policy as Terraform's templatefile does. It panics if the
// template is missing or names a variable that was not given.
func Vault(name string, texts map[string]string, lists map[string][]string) string {
	variables := map[string]cty.Value{"self": cty.StringVal(self)}
	for key, text := range texts {
		variables[key] = cty.StringVal(text)
	}
	for key, list := range lists {
		var items []cty.Value
		for _, item := range list {
			items = append(items, cty.StringVal(item))
		}
		variables[key] = cty.TupleVal(items)
	}
	file := "vault-" + name + ".hcl.tftpl"
	source, err := templates.ReadFile(file)
	if err != nil {
		panic(err)
	}
	template, problems := hclsyntax.ParseTemplate(source, file, hcl.InitialPos)
	policy, more := template.Value(&hcl.EvalContext{Variables: variables})
	if problems = problems.Extend(more); problems.HasErrors() {
		panic(problems)
	}
	return policy.AsString()
}
