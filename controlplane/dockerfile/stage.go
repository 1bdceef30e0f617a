package dockerfile

import "github.com/yurt-sandbox/yurt/api/agent"

// Scratch is the base that has no files.
const Scratch = "scratch"

// Stage is a disk: a base, and the steps that change it.
type Stage struct {
	// Parent is an earlier stage. Without one, Base is what FROM named.
	Parent *Stage
	Base   string
	Steps  []Step
	// Config is as the last instruction left it.
	Config Config
}

// Config is what a stage hands on, to a later one and to its sandboxes.
type Config struct {
	agent.Defaults
	Shell      []string `json:"shell,omitempty"`
	Entrypoint []string `json:"entrypoint,omitempty"`
	Cmd        []string `json:"cmd,omitempty"`
	// Start and Ready never come from an image. Its own command is most often a bare shell.
	Start Command `json:"start,omitzero"`
	Ready Command `json:"ready,omitzero"`
	// BuildEnv is a recipe's variables, which a later recipe gets and a sandbox does not.
	BuildEnv map[string]string `json:"build_env,omitempty"`
}

// Command has a shell line, a program with its arguments, or neither.
type Command struct {
	Line string   `json:"line,omitempty"`
	Argv []string `json:"argv,omitempty"`
	// Title, if set, stands for Argv in a log.
	Title string `json:"title,omitempty"`
	// As, if set, takes the place of the template's own.
	As *agent.Defaults `json:"as,omitempty"`
}

// IsZero reports whether there is nothing to run.
func (c Command) IsZero() bool { return c.Line == "" && len(c.Argv) == 0 }

// Step has one of Mkdir, Run and Copy. Its JSON is all that its result depends on,
// but for the disk that it starts from and the files that it copies.
type Step struct {
	Line int    `json:"-"`
	Text string `json:"-"`
	// User is the one that runs a command, or owns a new folder.
	User  string
	Mkdir string
	Run   *Run
	Copy  *Copy
}

// Run is a command that must succeed.
type Run struct {
	Argv []string
	Dir  string
	Env  map[string]string
	// Script, if set, is a program to run in place of Argv.
	Script string
}

// Copy brings files from the build's context, or from another stage.
type Copy struct {
	From *Stage `json:"-"`
	// Sources are clean absolute paths, which may have wildcards.
	Sources []string
	Inline  []Inline
	// Dest ends in a slash if it must be a folder.
	Dest         string
	Owner, Chmod string
	// Add is set for ADD, which would unpack an archive.
	Add bool
}

// Inline is a file that is written out in the Dockerfile.
type Inline struct{ Name, Content string }
