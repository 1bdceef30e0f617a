package mcptools

import (
	"errors"
	"fmt"

	"github.com/yurt-sandbox/yurt/api"
)

const askTheUser = "No tool can mend this, so tell the user."

var advice = map[api.Code]string{
	api.CodeUnauthorized:       askTheUser,
	api.CodeForbidden:          askTheUser,
	api.CodeTemplateNotFound:   askTheUser,
	api.CodeCredentialNotFound: askTheUser,
	api.CodeSandboxPaused:      askTheUser,
	api.CodeSandboxSuspended:   askTheUser,
	api.CodeSandboxNotFound:    "list_sandboxes shows those that you can use, and create_sandbox makes one.",
	api.CodeSandboxNotRunning:  "If it has failed, call delete_sandbox and then create_sandbox.",
	api.CodeQuotaExceeded:      "list_sandboxes shows yours, and delete_sandbox makes room.",
	api.CodeCommandNotFound:    "Give a command_id that run_command returned for this sandbox.",
	api.CodeTooManyCommands:    "End some with stop_command.",
	api.CodeFileNotFound:       "list_files shows what a folder holds.",
	api.CodeCwdNotFound:        "list_files shows what a folder holds.",
	api.CodeWrongFileType:      "read_file and write_file take a file, and list_files a folder.",
	api.CodeNoSpace:            "Remove some files with run_command.",
}

// advise adds a problem's code, and what a model can do next.
func (s *server) advise(err error) error {
	problem, ok := errors.AsType[*api.Problem](err)
	if !ok {
		return err
	}
	next := advice[problem.Code]
	switch {
	case s.confinedTo != "" && (problem.Code == api.CodeSandboxNotRunning || problem.Code == api.CodeQuotaExceeded):
		next = askTheUser
	case next == "" && problem.Retryable:
		next = "Try again shortly."
	case next == "" && problem.Code == api.CodeInternal:
		next = "Tell the user, with the request's id, " + problem.RequestID + "."
	case next == "":
		return fmt.Errorf("%w (%s)", err, problem.Code)
	}
	return fmt.Errorf("%w (%s). %s", err, problem.Code, next)
}
