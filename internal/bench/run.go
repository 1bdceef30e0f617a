package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/yurt-sandbox/yurt/api"
)

// Parts names what a Plan can choose among.
var Parts = []string{"create", "miss", "lifecycle", "transfer"}

// Works lists them as a report does.
var Works = []Work{WarmCreate, FirstCommand, Command, PoolMiss, Suspend, Wake, Fork, Upload, Download, Output, Burst}

// Plan says what to run.
type Plan struct {
	Pool  string
	Parts []string
	// Rounds is for creates. The slower parts do a quarter as many.
	Rounds int
	// Burst is a number of creates to make at once, or 0.
	Burst    int
	Progress func(part string, round, rounds int)
}

// Report is a run's figures, with what they were measured on.
type Report struct {
	URL        string        `json:"url"`
	Pool       string        `json:"pool"`
	Resources  api.Resources `json:"resources"`
	Hypervisor string        `json:"hypervisor"`
	// Host is the one that ran the first sandbox.
	Host     string       `json:"host"`
	Hardware api.Hardware `json:"hardware"`
	Burst    int          `json:"burst,omitempty"`
	Rows     []Row        `json:"rows"`
}

// Run leaves no sandbox, even if ctx ends. With an error it returns what was measured until then.
func Run(ctx context.Context, client *api.Client, plan Plan) (report Report, err error) {
	if len(plan.Parts) == 0 && plan.Burst == 0 {
		return report, fmt.Errorf("there is nothing to time; name some of the parts (%s), or a burst", strings.Join(Parts, ", "))
	}
	for _, part := range plan.Parts {
		if !slices.Contains(Parts, part) {
			return report, fmt.Errorf("there is no part %q; the parts are %s", part, strings.Join(Parts, ", "))
		}
	}
	b, err := Open(ctx, client, plan.Pool)
	if err != nil {
		return report, err
	}
	if plan.Burst > b.Pool.Target {
		return report, fmt.Errorf("a burst of %d needs as many warm, and pool %q keeps %d", plan.Burst, plan.Pool, b.Pool.Target)
	}
	defer func() {
		tidying, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		defer cancel()
		report.Rows, err = b.Times.Rows(Works...), errors.Join(err, b.Close(tidying))
	}()
	sandbox, err := b.Sandbox(ctx)
	if err != nil {
		return report, err
	}
	report = Report{URL: client.URL, Pool: plan.Pool, Resources: sandbox.Resources, Hypervisor: sandbox.Hypervisor, Host: sandbox.Host, Burst: plan.Burst}
	usage, err := client.SandboxUsage(ctx, sandbox.ID)
	if err != nil {
		return report, err
	} else if usage.Host != nil {
		report.Hardware = usage.Host.Hardware
	}
	if err := client.DeleteSandbox(ctx, sandbox.ID); err != nil {
		return report, err
	}
	for _, part := range plan.Parts {
		if err := b.runPart(ctx, plan, part); err != nil {
			return report, err
		}
	}
	if plan.Burst > 0 {
		plan.Progress("burst", 1, 1)
		err = b.Burst(ctx, plan.Burst)
	}
	return report, err
}

func (b *Bench) runPart(ctx context.Context, plan Plan, part string) (err error) {
	var sandbox api.Sandbox
	rounds, round := (plan.Rounds+3)/4, b.Miss
	switch part {
	case "create":
		rounds, round = plan.Rounds, b.Create
	case "lifecycle":
		sandbox, err = b.Sandbox(ctx)
		round = func(ctx context.Context) error { return b.Lifecycle(ctx, sandbox.ID) }
	case "transfer":
		sandbox, err = b.Sandbox(ctx)
		round = func(ctx context.Context) error { return b.Transfer(ctx, sandbox.ID) }
	}
	for n := 1; n <= rounds && err == nil; n++ {
		plan.Progress(part, n, rounds)
		if sandbox.ID != "" {
			// Many rounds take longer than its time to live.
			_, err = b.client.UpdateSandbox(ctx, sandbox.ID, api.UpdateSandbox{TTLSeconds: new(leftoverSeconds)})
		}
		if err == nil {
			err = round(ctx)
		}
	}
	if err != nil || sandbox.ID == "" {
		return err
	}
	return b.client.DeleteSandbox(ctx, sandbox.ID)
}
