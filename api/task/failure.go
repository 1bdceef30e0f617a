package task

import (
	"fmt"
	"regexp"

	"github.com/yurt-sandbox/yurt/api"
)

// Nomad keeps only the text of a driver's error, so the code rides in the text.
var failurePattern = regexp.MustCompile(`(?s)\[([a-z_]+)\] (.*)`)

// FormatFailure words a failed start for the task's events.
func FormatFailure(err error) string {
	code := api.CodeOf(err)
	if code == "" {
		code = api.CodeStartFailed
	}
	return fmt.Sprintf("[%s] %v", code, err)
}

// ParseFailure recovers the problem from a task event's message.
func ParseFailure(message string) *api.Problem {
	if match := failurePattern.FindStringSubmatch(message); match != nil && api.Code(match[1]).Known() {
		return api.Problemf(api.Code(match[1]), "%s", match[2])
	}
	return api.Problemf(api.CodeStartFailed, "%s", message)
}
