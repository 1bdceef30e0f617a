package task_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/task"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestAConfigIsCheckedOnBothSidesOfEachLimit(t *testing.T) {
	for _, test := range []struct {
		config   task.Config
		reserved int
		refusal  string
	}{
		{task.Config{Pool: "a.b_c-1"}, 192, ""},
		{task.Config{Pool: "a"}, 191, "memory_mb"},
		{task.Config{Pool: "A"}, 192, `pool "A"`},
		{task.Config{}, 192, "either command"},
		{task.Config{Pool: "a", Command: "b"}, 192, "either command"},
		{task.Config{Pool: "a", Args: []string{"b"}}, 192, "args"},
		{task.Config{Command: "a", Template: "../base"}, 192, "template"},
		{task.Config{Command: "a", Template: "base\n"}, 192, "template"},
		{task.Config{Command: "a", Hypervisor: "qemu", VCPUs: 32, DiskMB: 1024}, 192, ""},
		{task.Config{Command: "a", Hypervisor: "kvm"}, 192, "hypervisor"},
		{task.Config{Command: "a", VCPUs: 33}, 192, "vcpus"},
		{task.Config{Command: "a", DiskMB: 1023}, 192, "disk_mb"},
		{task.Config{Command: "a", MemoryMB: 512}, 576, ""},
		{task.Config{Command: "a", MemoryMB: 512}, 575, "needs 576"},
		{task.Config{Command: "a", MemoryMB: 16384}, 16575, "needs 16576"},
		{task.Config{Command: "a"}, 16384, ""},
		{task.Config{Command: "a", MemoryMB: 512, Overcommit: true}, 10, ""},
	} {
		if _, err := test.config.Shape(test.reserved); test.refusal == "" {
			Check(t, err)
		} else {
			Contains(t, fmt.Sprintf("the error for %+v", test.config), fmt.Sprint(err), test.refusal)
		}
	}
}

func TestAFailureKeepsItsCodeThroughNomad(t *testing.T) {
	for err, want := range map[error]api.Code{
		api.Problemf(api.CodeDiskFull, "full [not_found] \n really"): api.CodeDiskFull,
		errors.New("the console said [disk_full] x"):                 api.CodeStartFailed,
	} {
		got := task.ParseFailure("rpc error: code = FailedPrecondition desc = " + task.FormatFailure(err))
		Equal(t, "the code", got.Code, want)
		Equal(t, "the detail", got.Detail, err.Error())
	}
}
