package e2e_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/driver/cgroup"
	"github.com/yurt-sandbox/yurt/driver/slot"
	"github.com/yurt-sandbox/yurt/internal/stack"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/internal/volume"
)

const baseWarm = 2

// cgroupDir holds the groups of the stack's VMs.
func cgroupDir() string {
	if cgroup.Version() == 1 {
		return "/sys/fs/cgroup/memory/" + string(local.Cgroup())
	}
	return "/sys/fs/cgroup/" + string(local.Cgroup())
}

// wantOnlyTheWarmPool waits until all that is left of anything is the base pool's.
func wantOnlyTheWarmPool(t testing.TB) {
	t.Helper()
	Eventually(t, func() error {
		glob := func(pattern string) []string { return Must(filepath.Glob(pattern))(t) }
		allocDir := filepath.Join(local.Root, "data", stack.NomadClient, "alloc")
		mounts := map[string]bool{}
		for _, point := range Must(volume.MountsUnder(allocDir))(t) {
			allocation, _, _ := strings.Cut(strings.TrimPrefix(point, allocDir+"/"), "/")
			mounts[allocation] = true
		}
		jobs, _, jobsErr := nomadAPI(t).Jobs().List(nil)
		allocations, _, allocationsErr := nomadAPI(t).Allocations().List(nil)
		sandboxes, sandboxesErr := client.Sandboxes(t.Context(), api.SandboxFilter{})

		errs := []error{jobsErr, allocationsErr, sandboxesErr}
		for what, count := range map[string]int{
			"VM processes":            len(ProcessesOf(local.FirstUID(), slot.UIDCount)),
			"network namespaces":      len(NamespacesHeld(pidOf(t, stack.Driver), pidOf(t, stack.Gateway))),
			"cgroups":                 len(glob(cgroupDir() + "/????????????????/cgroup.procs")),
			"slot folders":            len(glob(local.VMs().Slots() + "/*")),
			"allocation folders":      len(glob(allocDir + "/*")),
			"allocations with mounts": len(mounts),
			"jobs beside the pool's":  len(jobs) - 1,
			"allocations":             len(allocations),
		} {
			if count != baseWarm {
				errs = append(errs, fmt.Errorf("there are %d %s, not %d", count, what, baseWarm))
			}
		}
		if scratch := slices.Concat(glob(string(local.VMs())+"/tmp/*"), glob(string(local.VMs())+"/snapshots/*"), glob(local.Snapshots()+"/manifests/project-*/*")); len(sandboxes.Items)+len(scratch) > 0 {
			errs = append(errs, fmt.Errorf("left over: %+v %v", sandboxes.Items, scratch))
		}
		return errors.Join(errs...)
	})
}

// wantNoChunks waits until the store holds no project's data. A host service that is
// killed in an upload leaves a claim, which puts that off for hours, so those go first.
func wantNoChunks(t testing.TB) {
	t.Helper()
	for _, claim := range Must(filepath.Glob(local.Snapshots() + "/claims/*"))(t) {
		Check(t, os.RemoveAll(claim))
	}
	Eventually(t, func() error {
		if left := chunks(t); len(left) > 0 {
			return fmt.Errorf("%d chunks are left", len(left))
		}
		return nil
	})
}

func TestManyCyclesAndADriverKillLeaveNothing(t *testing.T) {
	var cycles errgroup.Group
	cycles.SetLimit(4)
	rounds := Rounds(10, 100)
	for i := range rounds {
		cycles.Go(func() error {
			sandbox, err := client.CreateSandbox(t.Context(), api.CreateSandbox{})
			if err != nil {
				return fmt.Errorf("create %d: %w", i, err)
			}
			result, err := client.Run(t.Context(), sandbox.ID, api.RunCommand{Cmd: "echo $HOSTNAME"})
			if err == nil && result.Stdout != sandbox.ID+"\n" {
				err = fmt.Errorf("cycle %d gave %+v", i, result)
			}
			return errors.Join(err, client.DeleteSandbox(t.Context(), sandbox.ID))
		})
		if i == rounds/2 {
			kill(t, pidOf(t, stack.Driver))
		}
	}
	Check(t, cycles.Wait())
	wantOnlyTheWarmPool(t)
}
