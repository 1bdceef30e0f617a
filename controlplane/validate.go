package controlplane

import (
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/yurt-sandbox/yurt/api"
)

const (
	maxMetadataEntries    = 64
	maxMetadataKeyBytes   = 128
	maxMetadataValueBytes = 4096
	maxEnvBytes           = 256 << 10
	maxArgvBytes          = 512 << 10
	// maxArgumentBytes is Linux's own limit on one argument or variable.
	maxArgumentBytes = 128<<10 - 1
)

func invalid(format string, args ...any) error {
	return api.Problemf(api.CodeInvalidRequest, format, args...)
}

func tooLarge(what string, size, limit int) error {
	if size <= limit {
		return nil
	}
	return api.Problemf(api.CodeTooLarge, "%s is %d bytes, over the limit of %d", what, size, limit)
}

// checkText refuses what neither PostgreSQL nor exec can hold.
func checkText(what, text string) error {
	if !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return invalid("%s must be UTF-8 text with no NUL character", what)
	}
	return nil
}

func checkMetadata(metadata map[string]string) error {
	if len(metadata) > maxMetadataEntries {
		return api.Problemf(api.CodeTooLarge, "metadata has %d entries, over the limit of %d", len(metadata), maxMetadataEntries)
	}
	for key, value := range metadata {
		if err := tooLarge("a metadata key", len(key), maxMetadataKeyBytes); err != nil {
			return err
		}
		if key == "" || strings.Contains(key, "=") {
			return invalid("the metadata key %q must not be empty or contain =", key)
		}
		what := fmt.Sprintf("metadata %q", key)
		if err := cmp.Or(checkText(what, key+value), tooLarge(what, len(value), maxMetadataValueBytes)); err != nil {
			return err
		}
	}
	return nil
}

func checkEnv(env map[string]string) error {
	total := 0
	for name, value := range env {
		if name == "" || strings.Contains(name, "=") {
			// Not quoted whole, since what follows the = may be a secret.
			before, _, _ := strings.Cut(name, "=")
			return invalid("the variable name %.64q must not be empty or contain =", before)
		}
		what, size := fmt.Sprintf("the variable %.64q", name), len(name)+1+len(value)
		if err := cmp.Or(checkText(what, name+value), tooLarge(what, size, maxArgumentBytes)); err != nil {
			return err
		}
		total += size
	}
	return tooLarge("env", total, maxEnvBytes)
}

func checkCreate(create api.CreateSandbox) error {
	return cmp.Or(checkEnv(create.Env), checkMetadata(create.Metadata), checkText("user_id", create.UserID), checkMounts(create.Volumes))
}

func checkCommand(run api.RunCommand) error {
	switch {
	case (run.Cmd == "") == (len(run.Argv) == 0):
		return invalid("give either cmd, a shell line, or argv, a program and its arguments")
	case len(run.Argv) > 0 && run.Argv[0] == "":
		return invalid("argv[0] is empty, and must name a program")
	case run.Stdin != "" && len(run.StdinBase64) > 0:
		return invalid("give either stdin or stdin_base64")
	}
	total := 0
	for i, argument := range run.Argv {
		what := fmt.Sprintf("argv[%d]", i)
		if err := cmp.Or(checkText(what, argument), tooLarge(what, len(argument), maxArgumentBytes)); err != nil {
			return err
		}
		total += len(argument) + 1
	}
	return cmp.Or(
		tooLarge("argv", total, maxArgvBytes),
		tooLarge("cmd", len(run.Cmd), maxArgumentBytes),
		tooLarge("stdin", len(run.Stdin)+len(run.StdinBase64), api.MaxStdinBytes),
		checkText("cmd", run.Cmd), checkText("cwd", run.Cwd), checkText("user", run.User), checkEnv(run.Env),
	)
}
