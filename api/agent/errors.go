package agent

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
)

// ErrProtocol marks bytes that no honest peer would send.
var ErrProtocol = errors.New("the guest agent broke its protocol")

// Code classifies an agent's refusal.
type Code string

// The refusals.
const (
	CodeInvalid            Code = "invalid_request"
	CodeCommandNotFound    Code = "command_not_found"
	CodeExecutableNotFound Code = "executable_not_found"
	CodeCwdNotFound        Code = "cwd_not_found"
	CodeUserNotFound       Code = "user_not_found"
	CodeStartFailed        Code = "command_start_failed"
	CodeTooManyCommands    Code = "too_many_commands"
	CodeStdinClosed        Code = "stdin_closed"
	CodeStdinFull          Code = "stdin_full"
	CodeFileNotFound       Code = "file_not_found"
	CodeFileExists         Code = "file_exists"
	CodeFileChanged        Code = "file_changed"
	CodeWrongFileType      Code = "wrong_file_type"
	CodeDirectoryNotEmpty  Code = "directory_not_empty"
	CodeFileRefused        Code = "file_refused"
	CodeNoSpace            Code = "no_space"
	CodeTooManyTransfers   Code = "too_many_transfers"
	CodeFault              Code = "guest_fault"
)

// Error is a refusal by the agent, as opposed to a failure to reach it.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

// Errorf makes an Error.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Message }

// HasCode reports whether err is a refusal with this code.
func HasCode(err error, code Code) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && refusal.Code == code
}

// Printable makes a guest's text fit for a log, a terminal or a database: valid
// UTF-8 of at most limit bytes, with no control characters.
func Printable(text string, limit int) string {
	text = strings.ToValidUTF8(text[:min(len(text), limit)], "")
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}
