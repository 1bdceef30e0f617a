package e2e_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	consul "github.com/hashicorp/consul/api"
	"golang.org/x/sync/errgroup"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func consulAPI(t *testing.T, token string) *consul.Client {
	return Must(consul.NewClient(&consul.Config{Address: access.ConsulAddr, Token: token}))(t)
}

func awaitPublished(t *testing.T, pool, want string) {
	t.Helper()
	Eventually(t, func() error {
		entries, _, err := consulAPI(t, access.ConsulToken).Health().Service("yurt-pool", "", true, nil)
		got := ""
		for _, entry := range entries {
			if meta := entry.Service.Meta; meta["pool"] == pool {
				got = fmt.Sprintf("warm=%s claimed=%s", meta["warm"], meta["claimed"])
			}
		}
		if err == nil && got != want {
			err = fmt.Errorf("Consul has %q for pool %s, not %q", got, pool, want)
		}
		return err
	})
}

func warmJobs(t *testing.T, pool string) (jobs []string) {
	for _, slot := range Must(driver().Inventory(t.Context(), 0))(t).Slots {
		if slot.Pool == pool && slot.State == hostapi.SlotWarm {
			jobs = append(jobs, slot.Job)
		}
	}
	return jobs
}

func TestAPoolFillsRefillsAndUpdates(t *testing.T) {
	runPool(t, poolJob(t), "extra", "warm=2")
	awaitPublished(t, "extra", "warm=2 claimed=0")
	sandbox := create(t, api.CreateSandbox{Pool: "extra", WaitSeconds: new(0.0)})
	sh(t, sandbox.ID, "echo mine > /dev/shm/file")
	awaitPublished(t, "extra", "warm=2 claimed=1")
	old := warmJobs(t, "extra")

	runPool(t, poolJob(t), "extra", "warm=1", "memory_mb=256", "reserve_mb=100")
	Eventually(t, func() error {
		if now := warmJobs(t, "extra"); len(now) != 1 || slices.Contains(old, now[0]) {
			return fmt.Errorf("the warm slots were %v and are %v", old, now)
		}
		return nil
	})
	awaitPublished(t, "extra", "warm=1 claimed=1")
	smaller := create(t, api.CreateSandbox{Resources: api.Resources{MemoryMB: 256}, WaitSeconds: new(0.0)})
	Equal(t, "the pool that has that size", smaller.Pool, "extra")

	outputOf(t, nomadCLI(t, "job", "stop", "-detach", "-purge", "yurt-pool-extra"))
	awaitPublished(t, "extra", "warm=0 claimed=2")
	Equal(t, "the first sandbox's file", sh(t, sandbox.ID, "cat /dev/shm/file"), "mine")
	Check(t, client.DeleteSandbox(t.Context(), sandbox.ID))
	Check(t, client.DeleteSandbox(t.Context(), smaller.ID))
	awaitPublished(t, "extra", "")
	wantOnlyTheWarmPool(t)
}

func TestAPoolGrowsWithDemand(t *testing.T) {
	runPool(t, poolJob(t), "growing", "warm=0", "warm_max=2", "memory_mb=256")
	purgeLater(t, "yurt-pool-growing")
	awaitPool(t, "growing", func(pool api.Pool) bool { return pool.Max == 2 })
	var rush errgroup.Group
	for range 3 {
		rush.Go(func() error {
			sandbox, err := client.CreateSandbox(t.Context(), api.CreateSandbox{Pool: "growing"})
			return cmp.Or(err, client.DeleteSandbox(t.Context(), sandbox.ID))
		})
	}
	Check(t, rush.Wait())
	awaitPublished(t, "growing", "warm=2 claimed=0")
	Contains(t, "the list of pools", outputOf(t, yurt("pool", "ls")), "2/0-2")
}

func TestABadPoolJobIsExplained(t *testing.T) {
	refused := outcomeOf(t, nomadCLI(t, "job", "run", "-var", "warm=-1", "jobs/pool.nomad.hcl"))
	Contains(t, "Nomad's refusal", refused.stderr, "whole number")

	edited := func(old, replacement string) string {
		Contains(t, "the job file", poolJob(t), old)
		return strings.Replace(poolJob(t), old, replacement, 1)
	}
	for _, test := range []struct {
		name, source, variable string
		code                   api.Code
		cause                  string
	}{
		{"typo", edited("vcpus      = ", "vcpu = "), "warm=1", api.CodePoolInvalid, `unknown field "vcpu"`},
		{"restarting", edited("attempts = 0\n      mode", "attempts = 2\n      mode"), "warm=1", api.CodePoolInvalid, "restart { attempts = 0"},
		{"underreserved", edited("var.memory_mb + 64 + 8", "100 + 8"), "warm=1", api.CodePoolInvalid, "resources.memory is 100"},
		{"inverted", poolJob(t), "warm_max=1", api.CodePoolInvalid, "from 2 to 10000"},
		{"templateless", poolJob(t), "template=missing", api.CodeTemplateNotFound, `no template "missing"`},
		{"demanding", poolJob(t), "hypervisor=firecracker", api.CodeNoCapacity, "driver.yurt.hypervisor"},
	} {
		t.Run(test.name, func(t *testing.T) {
			runPool(t, test.source, test.name, test.variable)
			purgeLater(t, "yurt-pool-"+test.name)
			Contains(t, "the pool's problem", awaitPool(t, test.name, func(pool api.Pool) bool { return pool.Problem != "" }).Problem, test.cause)
			_, err := client.CreateSandbox(t.Context(), api.CreateSandbox{Pool: test.name})
			wantProblem(t, err, test.code, test.cause)
			Contains(t, "what doctor says", outcomeOf(t, yurt("doctor")).stdout, "pool "+test.name)
		})
	}
	wantOnlyTheWarmPool(t)
}

func TestASlotThatNobodyAskedForIsRemoved(t *testing.T) {
	outputOf(t, nomadCLI(t, "job", "dispatch", "-detach", "yurt-pool-base"))
	wantOnlyTheWarmPool(t)
}
