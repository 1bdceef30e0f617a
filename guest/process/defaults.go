package process

import (
	"encoding/json"
	"os"

	"github.com/yurt-sandbox/yurt/api/agent"
)

// template is set at boot and only read afterwards.
var template agent.Defaults

// loadDefaults leaves a guest whose file is missing or damaged with none.
func loadDefaults() {
	text, _ := os.ReadFile(agent.DefaultsFile)
	if json.Unmarshal(text, &template) != nil {
		template = agent.Defaults{}
	}
}

// Start is where the account's relative paths start: the template's folder, or else its home.
func (a Account) Start() string {
	if template.WorkDir != "" {
		return template.WorkDir
	}
	return a.Home
}
