package agent

// DefaultsFile holds a template's Defaults as JSON. It is on the disk, so that they
// follow every fork, snapshot and reboot. The agent reads it when it boots.
const DefaultsFile = "/etc/yurt-template.json"

// Defaults are what a command or a file call has unless it says otherwise.
type Defaults struct {
	User    string            `json:"user,omitempty"`
	WorkDir string            `json:"work_dir,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
}

// IfPresent, before a user's name, asks for the template's user if it has one, else for
// that account if the guest has it, else for root.
const IfPresent = "?"

// WholeFileRecord is a PAX record on an entry that a FileCopy's source named by itself,
// as against one from within a folder. It takes the destination's name, unless that is a folder.
const WholeFileRecord = "YURT.whole"
