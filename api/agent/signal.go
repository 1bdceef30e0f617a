package agent

import (
	"slices"
	"strings"
)

// SIGKILL is the signal that ends a command's whole process tree.
const SIGKILL = 9

// The guest's numbering, whatever the caller's own system is.
var signalNames = []string{
	"HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV",
	"USR2", "PIPE", "ALRM", "TERM", "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN",
	"TTOU", "URG", "XCPU", "XFSZ", "VTALRM", "PROF", "WINCH", "IO", "PWR", "SYS",
}

// ParseSignal understands "SIGTERM", "TERM" and "term".
func ParseSignal(name string) (int, error) {
	i := slices.Index(signalNames, strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(name)), "SIG"))
	if i < 0 {
		return 0, Errorf(CodeInvalid, "%q is not a signal; use a name such as SIGTERM, SIGINT or SIGKILL", name)
	}
	return i + 1, nil
}

// SignalName returns a name such as "SIGTERM", or "" for a number without one.
func SignalName(number int) string {
	if number < 1 || number > len(signalNames) {
		return ""
	}
	return "SIG" + signalNames[number-1]
}
