package recipe

import (
	_ "embed"
	"strings"
)

var (
	//go:embed account.sh
	accountScript string
	//go:embed finish.sh
	finishScript string
)

// Shell runs a line in a login shell: bash, if the image has it.
func Shell(line string) []string {
	return []string{"/bin/sh", "-c", `[ -x /bin/bash ] && exec /bin/bash -l -c "$1"; exec /bin/sh -l -c "$1"`, "sh", line}
}

// AddUser is a command for root that makes an account unless there is one of that name.
func AddUser(name string) []string { return []string{"/bin/sh", "-c", accountScript, "sh", name} }

// Finish is a command for root that gives DefaultUser what E2B's sandboxes do.
func Finish() []string {
	return []string{"/bin/sh", "-c", accountScript + finishScript, "sh", DefaultUser}
}

var quoting = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "`", "\\`", "$(", `\$(`)

// Expand is a shell line that prints each word after a NUL, with its variables expanded.
// Quotes, backslashes and commands in a word stay as they are.
func Expand(words []string) string {
	line := []string{`printf '\0%s'`}
	for _, word := range words {
		line = append(line, `"`+quoting.Replace(word)+`"`)
	}
	// Marks the end, since a login shell may print as it starts and as it exits.
	return strings.Join(line, " ") + ` ""`
}

// Expanded reads what the line for so many words printed.
func Expanded(output string, words int) (_ []string, ok bool) {
	parts := strings.Split(output, "\x00")
	if len(parts) != words+2 {
		return nil, false
	}
	return parts[1 : words+1], true
}
