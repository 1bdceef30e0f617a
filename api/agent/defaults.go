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

// UsualUser stands in for a name. It asks for the template's user if it has one, else for the
// account "user" if the guest has that, else for root. No account or group can be so named.
const UsualUser = ":usual:"

// WholeFileRecord is a PAX record on an entry that a FileCopy's source named by itself,
// as against one from within a folder. It takes the destination's name, unless that is a folder.
const WholeFileRecord = "YURT.whole"
