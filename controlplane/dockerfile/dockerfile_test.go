package dockerfile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func plan(text string, args map[string]string) (*Stage, error) {
	file, err := Parse(text)
	if err != nil {
		return nil, err
	}
	return file.Plan(Options{Args: args, Describe: func(base string) (Config, error) {
		return Config{Defaults: agent.Defaults{Env: map[string]string{"BASE": base}, WorkDir: "/image"}, Cmd: []string{"python3"}}, nil
	}})
}

// outline is what the last step does, or with none what the stage starts.
func outline(stage *Stage) string {
	if len(stage.Steps) == 0 {
		return fmt.Sprintf("%q %q", stage.Config.Start.Argv, stage.Config.Ready.Argv)
	}
	switch step := stage.Steps[len(stage.Steps)-1]; {
	case step.Run != nil:
		return fmt.Sprintf("%s %s %q%s A=%s", step.User, step.Run.Dir, step.Run.Argv, step.Run.Script, step.Run.Env["A"])
	case step.Copy != nil:
		return fmt.Sprintf("%q%q %s", step.Copy.Sources, step.Copy.Inline, step.Copy.Dest)
	default:
		return step.Mkdir
	}
}

func TestInstructionsMeanWhatTheyDoInDocker(t *testing.T) {
	for text, want := range map[string]string{
		"FROM x":                                                    `[] []`,
		"FROM x\nCMD serve $A":                                      `["/bin/sh" "-c" "serve $A"] []`,
		"FROM x\nENTRYPOINT [\"run\"]":                              `["run"] []`,
		"FROM x\nCMD [\"a\"]\nENTRYPOINT [\"run\"]":                 `["run" "a"] []`,
		"FROM x\nHEALTHCHECK --interval=1s CMD [\"ok\"]":            `[] ["ok"]`,
		"FROM x AS a\nHEALTHCHECK CMD ok\nFROM a\nHEALTHCHECK NONE": `[] []`,
		"FROM x\nWORKDIR a\nWORKDIR ../b":                           `/image/b`,
		"FROM x\nENV A=1\nENV A=2 B=$A\nWORKDIR /$A$B":              `/21`,
		"ARG G=g\nFROM x$G\nWORKDIR /$BASE-$G":                      `/xg-`,
		"ARG G=g\nFROM x\nARG G\nARG GIVEN=no\nWORKDIR /$G-$GIVEN":  `/g-yes`,
		"FROM x\nWORKDIR /$GIVEN":                                   `/`,
		"FROM x\nENV A=env\nARG A=arg\nRUN [\"a\"]":                 `root /image ["a"] A=arg`,
		"FROM x\nARG A=arg\nENV A=env\nRUN [\"a\"]":                 `root /image ["a"] A=env`,
		"FROM x\nENV A=a/b.c\nWORKDIR ${NONE:-/x/y}/${A%.c}":        `/x/y/a/b`,
		"FROM x AS a\nARG A=1\nUSER u\nFROM a\nRUN a \\\n b":        `u /image ["/bin/sh" "-c" "a  b"] A=1`,
		"FROM x\r\nSHELL [\"bash\", \"-c\"]\r\nrun a\r\n":           `root /image ["bash" "-c" "a"] A=`,
		"FROM x\r\nRUN <<E\r\na\r\nb\r\nE":                          `root /image ["/bin/sh" "-c" "a\nb\n"] A=`,
		"FROM x\nRUN cat <<E >f\na\nE":                              `root /image ["/bin/sh" "-c" "cat <<E >f\na\nE"] A=`,
		"FROM x\nRUN <<E\n#!/bin/p\nE":                              "root /image []#!/bin/p\n A=",
		"FROM x\nCOPY ../../a b":                                    `["/a"][] /image/b`,
		"FROM x\nCOPY [\"a b\", \".\"]":                             `["/a b"][] /image/`,
		"FROM x\nCOPY --link a *.go /c":                             `["/a" "/*.go"][] /c/`,
		"FROM x\nCOPY <<E /f\n\"$BASE\"\nE":                         `[][{"E" "\"x\"\n"}] /f`,
		"FROM x\nCOPY <<'E' /f\n$BASE\nE":                           `[][{"E" "$BASE\n"}] /f`,
	} {
		Equal(t, text, outline(Must(plan(text, map[string]string{"GIVEN": "yes"}))(t)), want)
	}
}

func TestWhatIsNotSupportedIsRefusedByNameAndLine(t *testing.T) {
	for text, want := range map[string]string{
		"":                                    "no instructions",
		"ARG A":                               "has no FROM",
		"RUN a":                               "line 1",
		"FROM x\n\nRNU a":                     "line 3: unknown instruction: RNU",
		"FROM x\nRUN a \\\n b\nONBUILD RUN a": "line 4: ONBUILD is not supported",
		"FROM x\nRUN --network=none a":        "line 2: RUN --network is not supported",
		"FROM x\nCOPY --parents a b":          "line 2: COPY --parents is not supported",
		"FROM x\nCOPY --chmod=u+x a b":        "line 2: --chmod=u+x is not supported",
		"FROM x\nADD https://example.com/a /": "line 2: ADD of a URL is not supported",
		"FROM --platform=linux/arm64 x":       `line 1: the platform "linux/arm64" is not supported`,
		"# syntax=example.com/other\nFROM x":  "line 1: the syntax",
		"FROM $NONE":                          "line 1: FROM names nothing",
		"FROM x AS a\nCOPY --from=a / /":      "line 2: --from=a must name an earlier stage",
		"FROM x\nENV A=${B:?needed}":          "line 2",
		"FROM x\nRUN <<E\nnever ended":        "line 2",
		"FROM x\nENV A=aa\n" + strings.Repeat("ENV A=$A$A\n", 60):          "expand to more than",
		"FROM x\nENV é=aa\n" + strings.Repeat("ENV é=$é${é}\n", 60):        "expand to more than",
		"FROM x\nENV A=" + strings.Repeat("*", 30_000) + "\nENV B=${A#$A}": "expand to more than",
		"FROM x\nENV é=aa\nENV B=${é//?/$é}":                               "line 3: ${NAME/OLD/NEW} is not supported",
		"FROM x\nCOPY " + strings.Repeat("a ", 200) + "/":                  "line 2: it has more than 100 sources",
	} {
		_, err := plan(text, nil)
		Equal(t, "the code for "+text, api.CodeOf(err), api.CodeInvalidRequest)
		Contains(t, "the error", fmt.Sprint(err), want)
	}
}

func FuzzPlan(f *testing.F) {
	f.Add("ARG G=g\nFROM x$G AS a\nENV A=${G:-b}\nRUN <<E\na\nE\nFROM a\nCOPY --from=0 <<E /f\n$A\nE\nHEALTHCHECK NONE\nCMD []")
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := plan(text, nil); err != nil && api.CodeOf(err) == "" {
			t.Errorf("%v has no code", err)
		}
	})
}
