package recipe

import (
	"fmt"
	"os/exec"
	"testing"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestTheRootOfAPattern(t *testing.T) {
	for pattern, want := range map[string]string{
		".": ".", "a": "a", "a/b/": "a/b/", "*.txt": ".", "src/*.py": "src/", "src/a?/b": "src/", "a/b/**/c": "a/b/",
		"a/{b,c}": "a/", "a/[bc]": "a/", `a/\[id\].tsx`: "a/[id].tsx", `a\b`: `a\b`, "é/*": "é/",
	} {
		Equal(t, "the root of "+pattern, Copy{Pattern: pattern}.Root(), want)
	}
}

func TestOnlyVariablesAreExpanded(t *testing.T) {
	for word, want := range map[string]string{
		"": "", "$A ${A}b ${NONE:-c}$NONE": "1 1b c", `\$A`: `\1`, `"$A" '$A'`: `"1" '1'`, "$A\n%s\\n": "1\n%s\\n",
		"$(echo no) `echo no` $((1))": "$(echo no) `echo no` $((1))", `\$(echo no)\`: `\$(echo no)\`, "$ 5$": "$ 5$",
	} {
		shell := exec.Command("/bin/sh", "-c", "echo noise; "+Expand([]string{word, "last"})+"; echo noise")
		shell.Env = []string{"A=1"}
		got, _ := Expanded(string(Must(shell.Output())(t)), 2)
		Equal(t, "the expansion of "+word, fmt.Sprintf("%q", got), fmt.Sprintf("%q", []string{want, "last"}))
	}
	_, ok := Expanded("", 1)
	Equal(t, "whether a shell that printed nothing has expanded a word", ok, false)
}
