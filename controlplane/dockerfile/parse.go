// Package dockerfile turns a Dockerfile into the steps that a build runs.
package dockerfile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"github.com/yurt-sandbox/yurt/api"
)

const maxInstructions = 1000

// flags lists all that each instruction may have, so that one which BuildKit learns later is refused too.
var flags = map[string][]string{
	"FROM": {"--platform"}, "COPY": {"--from", "--chown", "--chmod", "--link"}, "ADD": {"--chown", "--chmod", "--link"},
	"HEALTHCHECK": {"--interval", "--timeout", "--start-period", "--start-interval", "--retries"},
}

var alternatives = map[string]string{
	"RUN --mount":    "leave a cache out, COPY what would be bound, and use a credential for a secret",
	"RUN --network":  "the build's network holds for every step",
	"RUN --security": "every step has its VM to itself already",
	"ONBUILD":        "put the instruction in the Dockerfile that builds on this one",
}

// File is a Dockerfile whose every instruction is supported.
type File struct {
	escape rune
	args   []instructions.ArgCommand
	stages []instructions.Stage
}

// Parse refuses what is malformed or not supported, by name and line.
func Parse(text string) (*File, error) {
	// BuildKit would leave them in a here-document, whose script then fails in odd ways.
	text = strings.ReplaceAll(text, "\r\n", "\n")
	if strings.Count(text, "${") > maxBraces {
		return nil, api.Problemf(api.CodeTooLarge, "the Dockerfile uses ${...} more than %d times; move a long script to a file of its own", maxBraces)
	}
	if syntax, _, where, ok := parser.DetectSyntax([]byte(text)); ok && !strings.Contains(syntax, "docker/dockerfile") {
		return nil, errorAt(where[0].Start.Line, "the syntax %.100q is not supported", syntax)
	}
	parsed, err := parser.Parse(strings.NewReader(text))
	if err != nil {
		return nil, malformed(err)
	}
	if len(parsed.AST.Children) > maxInstructions {
		return nil, api.Problemf(api.CodeTooLarge, "the Dockerfile has %d instructions, over the limit of %d", len(parsed.AST.Children), maxInstructions)
	}
	for _, node := range parsed.AST.Children {
		name := strings.ToUpper(node.Value)
		if name == "ONBUILD" {
			return nil, unsupported(node.StartLine, name)
		}
		for _, flag := range node.Flags {
			if flag, _, _ = strings.Cut(flag, "="); !slices.Contains(flags[name], flag) {
				return nil, unsupported(node.StartLine, name+" "+flag)
			}
		}
	}
	f := &File{escape: parsed.EscapeToken}
	if f.stages, f.args, err = instructions.Parse(parsed.AST, nil); err != nil {
		return nil, malformed(err)
	}
	if len(f.stages) == 0 {
		return nil, api.Problemf(api.CodeInvalidRequest, "the Dockerfile has no FROM")
	}
	return f, nil
}

func malformed(err error) error {
	if located, ok := errors.AsType[*parser.LocationError](err); ok && len(located.Locations) > 0 && len(located.Locations[0]) > 0 {
		line := located.Locations[0][0].Start.Line
		return errorAt(max(1, line), "%.300s", strings.TrimPrefix(err.Error(), fmt.Sprintf("dockerfile parse error on line %d: ", line)))
	}
	return api.Problemf(api.CodeInvalidRequest, "the Dockerfile is malformed: %.300s", err)
}

func unsupported(line int, feature string) error {
	if advice := alternatives[feature]; advice != "" {
		return errorAt(line, "%s is not supported; %s", feature, advice)
	}
	return errorAt(line, "%.100s is not supported", feature)
}

func errorAt(line int, format string, args ...any) error {
	return api.Problemf(api.CodeInvalidRequest, "Dockerfile line %d: %s", line, fmt.Sprintf(format, args...))
}
