// Package scale_test compares what the control plane costs over a large fleet and over a tenth of it.
package scale_test

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/controlplane/store"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

const (
	smallFleet, largeFleet = 100, 1000
	targetRatio            = 2.0

	// slowDuties is the longest interval of those that the leader has, short of a minute.
	slowDuties              = 20 * time.Second
	lists                   = 60
	creates, createInterval = 200, 50 * time.Millisecond
	// A pass is given long enough for every duty that its changes concern.
	passes, passLength = 4, slowDuties / passes
)

// figure is one row of the report, at one size.
type figure struct {
	name     string
	value    time.Duration
	parts    cpu
	targeted bool
}

func cpuFigure(name string, used cpu, targeted bool) figure {
	return figure{name + ", CPU", used.total(), used, targeted}
}

func BenchmarkScale(b *testing.B) {
	var sizes [][]figure
	for _, hosts := range []int{smallFleet, largeFleet} {
		b.Run(fmt.Sprint(hosts, " hosts"), func(b *testing.B) {
			d := deploy(b, hosts)
			figures := slices.Concat(d.takeOver(), d.idle(), d.list(), d.create(), d.reconcile())
			sizes = append(sizes, figures)
		})
	}
	if len(sizes) == 2 {
		report(sizes[0], sizes[1])
	}
}

func report(small, large []figure) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprintf(table, "ms (control plane + PostgreSQL + Consul)\t%d hosts\t%d hosts\tratio\tat most %v\n", smallFleet, largeFleet, targetRatio)
	for i, f := range small {
		ratio, verdict := float64(large[i].value)/float64(f.value), ""
		if f.targeted {
			verdict = map[bool]string{true: "met", false: "NOT MET"}[ratio <= targetRatio]
		}
		fmt.Fprintf(table, "%s\t%v\t%v\t%.2f\t%s\n", f.name, f, large[i], ratio, verdict)
	}
}

func (f figure) String() string {
	ms := func(d time.Duration) float64 { return d.Seconds() * 1000 }
	if f.parts == (cpu{}) {
		return fmt.Sprintf("%.1f", ms(f.value))
	}
	return fmt.Sprintf("%.1f (%.1f + %.1f + %.1f)", ms(f.value), ms(f.parts[0]), ms(f.parts[1]), ms(f.parts[2]))
}

func median(rounds int, interval time.Duration, work func()) time.Duration {
	times := make([]time.Duration, rounds)
	for i := range times {
		began := time.Now()
		work()
		times[i] = time.Since(began)
		time.Sleep(interval - times[i])
	}
	slices.Sort(times)
	return times[rounds/2]
}

// takeOver is a new leader's first look at every job, host and gateway.
func (d *deployment) takeOver() []figure {
	var took time.Duration
	used := d.cpuFor(1, func() {
		began := time.Now()
		d.startControl()
		Eventually(d, func() error {
			for _, host := range d.Hosts {
				if host.Asked.Load() < 2 || host.Gateway.Asked.Load() < 1 {
					return fmt.Errorf("%s has not been compared with the record", host.Name)
				}
			}
			_, err := d.client.Pools(d.Context())
			return err
		})
		took = time.Since(began)
		// What it has been told is still being checked.
		time.Sleep(3 * time.Second)
	})
	return []figure{{name: "A new leader's start", value: took}, cpuFigure("A new leader's start", used, false)}
}

func (d *deployment) idle() []figure {
	return []figure{cpuFigure("An idle second", d.cpuFor(int(slowDuties.Seconds()), func() { time.Sleep(slowDuties) }), false)}
}

func (d *deployment) list() (figures []figure) {
	for _, list := range []struct {
		name   string
		filter api.SandboxFilter
		want   int
	}{
		{"the first page", api.SandboxFilter{}, 100},
		{"a page nine tenths down", api.SandboxFilter{Cursor: d.running[0][runningEach/10]}, 100},
		{"a common state", api.SandboxFilter{State: api.StateSuspended}, 100},
		{"a rare state", api.SandboxFilter{State: api.StateFailed}, few},
		{"a common label", api.SandboxFilter{Metadata: map[string]string{"team": "3"}}, 100},
		{"a rare label", api.SandboxFilter{Metadata: map[string]string{"run": "rare"}}, few},
		{"one user", api.SandboxFilter{UserID: "user-0"}, few},
	} {
		figures = append(figures, figure{name: "List, " + list.name, targeted: true, value: median(lists, 0, func() {
			Equal(d, "the length of "+list.name, len(Must(d.client.Sandboxes(d.Context(), list.filter))(d).Items), list.want)
		})})
	}
	return figures
}

// create's CPU takes in the refills, Consul's news and the visits that follow.
func (d *deployment) create() []figure {
	var took time.Duration
	used := d.cpuFor(creates, func() {
		took = median(creates, createInterval, func() {
			created := Must(d.client.CreateSandbox(d.Context(), api.CreateSandbox{Metadata: map[string]string{"team": "new"}}))(d)
			Equal(d, "a new sandbox's state", created.State, api.StateRunning)
		})
		time.Sleep(2 * time.Second)
	})
	Equal(d, "the warm slots", d.count(`slots WHERE state = 'spare'`), len(d.Hosts)*warmEach)
	return []figure{{name: "Create", value: took, targeted: true}, cpuFigure("Create", used, true)}
}

// reconcile's CPU is all that is used during a pass, with nothing taken off for idling.
func (d *deployment) reconcile() []figure {
	var slowest time.Duration
	used := d.cpuFor(passes, func() {
		for pass := range passes {
			began := time.Now()
			Eventually(d, d.disturb(pass))
			slowest = max(slowest, time.Since(began))
			time.Sleep(passLength - time.Since(began))
		}
	})
	return []figure{{name: "A reconcile pass, until all is mended", value: slowest, targeted: true}, cpuFigure("A reconcile pass", used, true)}
}

// disturb makes the same changes at either size, each on a host of its own, and returns a check that they are mended.
func (d *deployment) disturb(pass int) (mended func() error) {
	const each, restarts = 10, 2
	var crashed, expired, orphans, events []string
	for i := range each {
		crashed, expired = append(crashed, d.running[i][networkedEach+pass]), append(expired, d.running[each+i][networkedEach+pass])
		orphans, events = append(orphans, store.NewID("s")), append(events, store.NewID("e"))
		d.Hosts[i].Crash(crashed[i])
		d.Hosts[2*each+i].Seed(hostapi.Sandbox{ID: orphans[i], Generation: 1})
		d.Hosts[3*each+i].Gateway.Log(api.AuditEvent{ID: events[i], At: time.Now(), Verdict: api.VerdictDenied, Sandbox: d.running[3*each+i][0]})
	}
	d.exec(`UPDATE sandboxes SET expires_at = now() WHERE id = ANY ($1)`, expired)
	for _, host := range d.Hosts[4*each:][:restarts] {
		host.Gateway.Restart()
	}
	return func() error {
		left := 3*each - d.count(`sandboxes WHERE id = ANY ($1) AND state = 'failed'`, crashed) -
			d.count(`sandboxes WHERE id = ANY ($1) AND state = 'deleted'`, expired) - d.count(`audit_events WHERE id = ANY ($1)`, events)
		for i, orphan := range orphans {
			if d.Hosts[2*each+i].Holds(orphan) {
				left++
			}
		}
		for _, host := range d.Hosts[4*each:][:restarts] {
			left += networkedEach - len(host.Gateway.Enforced())
		}
		if left > 0 {
			return fmt.Errorf("%d changes have yet to be mended", left)
		}
		return nil
	}
}
