package admission

import (
	"fmt"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/driver/slot"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

const job = "0123456789abcdef"

// Orders come from an unprivileged service, and their words become root's paths.
func TestABadOrderIsRefused(t *testing.T) {
	gate := &Gate{Manager: &slot.Manager{}}
	for _, order := range []hostapi.SlotOrder{
		{Job: "", Config: task.Config{Pool: "p", MemoryMB: 128}},
		{Job: "../3456789abcdef", Config: task.Config{Pool: "p", MemoryMB: 128}},
		{Job: job + "\n", Config: task.Config{Pool: "p", MemoryMB: 128}},
		{Job: job, Config: task.Config{Command: "true", MemoryMB: 128}},
		{Job: job, Config: task.Config{Pool: "p", Template: "../base", MemoryMB: 128}},
		{Job: job, Config: task.Config{Pool: "p", MemoryMB: -512}},
		{Job: job, Config: task.Config{Pool: "p"}},
	} {
		_, err := gate.Admit(t.Context(), order)
		Equal(t, fmt.Sprintf("the answer to %+v", order), api.CodeOf(err), api.CodeInvalidRequest)
	}
	admission := Must(gate.Admit(t.Context(), hostapi.SlotOrder{Job: job, Config: task.Config{Pool: "p", MemoryMB: 2048}}))(t)
	Equal(t, "what a good one lacks under a limit of 0", admission.ShortMB, 2048+64+16)
}
