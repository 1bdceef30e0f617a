// Package recipe describes a template as a list of steps, which mean what they do on E2B.
// Its text goes to a guest as it is, with none of a Dockerfile's quoting.
package recipe

import (
	"cmp"
	"strings"
)

// DefaultUser takes the steps, and a sandbox's commands, until a step names another.
const DefaultUser = "user"

// Recipe starts from one of Image and Template.
type Recipe struct {
	Image    string `json:"image,omitempty"`
	Template string `json:"template,omitempty"`
	Steps    []Step `json:"steps,omitempty"`
	// Start and Ready are shell lines. If both are empty, those of Template are kept.
	Start string `json:"start,omitempty"`
	Ready string `json:"ready,omitempty"`
}

// Step has one of Run, Copy, Env, WorkDir and User.
type Step struct {
	Run     *Run       `json:"run,omitempty"`
	Copy    *Copy      `json:"copy,omitempty"`
	Env     []Variable `json:"env,omitempty"`
	WorkDir string     `json:"work_dir,omitempty"`
	User    string     `json:"user,omitempty"`
	// Fresh keeps this step, and all after it, from the cache.
	Fresh bool `json:"fresh,omitempty"`
}

// Run is a shell line that must succeed. User defaults to the current one.
type Run struct {
	Line string `json:"line"`
	User string `json:"user,omitempty"`
}

// Copy places a file, or the content of a folder, from an upload.
type Copy struct {
	// Hash names the upload, which holds what Pattern matched and nothing else.
	Hash    string `json:"hash"`
	Pattern string `json:"pattern"`
	Dest    string `json:"dest"`
	// Owner defaults to the current user, and Mode to each file's own.
	Owner string `json:"owner,omitempty"`
	Mode  string `json:"mode,omitempty"`
}

// Variable is for the later steps and the start command, and not for a sandbox's own commands.
type Variable struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// String is for a log, and so leaves out the values of variables.
func (s Step) String() string {
	switch {
	case s.Run != nil:
		return "RUN " + s.Run.Line
	case s.Copy != nil:
		return "COPY " + s.Copy.Pattern + " " + s.Copy.Dest
	case s.WorkDir != "":
		return "WORKDIR " + s.WorkDir
	case s.User != "":
		return "USER " + s.User
	}
	words := []string{"ENV"}
	for _, variable := range s.Env {
		words = append(words, variable.Name)
	}
	return strings.Join(words, " ")
}

// Root is the part of Pattern before its first wildcard, which is what takes Dest's place.
func (c Copy) Root() string {
	var root, part strings.Builder
	for i := 0; i < len(c.Pattern); i++ {
		switch char := c.Pattern[i]; {
		case strings.IndexByte("*?[{", char) >= 0:
			return cmp.Or(root.String(), ".")
		case char == '\\' && i+1 < len(c.Pattern) && strings.IndexByte("*?[]{}", c.Pattern[i+1]) >= 0:
			i++
			part.WriteByte(c.Pattern[i])
		case char == '/':
			root.WriteString(part.String() + "/")
			part.Reset()
		default:
			part.WriteByte(char)
		}
	}
	return root.String() + part.String()
}
