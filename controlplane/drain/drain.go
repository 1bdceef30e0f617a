// Package drain learns from Nomad which hosts are being taken out of service. Nomad's own
// drain only waits for batch work and then kills it.
package drain

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

const (
	rest = 500 * time.Millisecond
	// restPerNode keeps the watch to the same share of a core in any cluster.
	restPerNode = 2 * time.Millisecond
	queryWait   = time.Minute
)

// Node is a Nomad client that has the driver. Its name is its host's.
type Node struct {
	ID, Name string
	// Revision rises when it changes.
	Revision uint64
	// Closed is set if it takes no new work, as during a drain and after one.
	Down, Closed, Draining bool
	// Deadline is when a drain will stop what is left. It is zero for never.
	Deadline time.Time
}

// Watcher holds the last that Nomad said of its nodes.
type Watcher struct {
	nomad   *nomad.Client
	log     *slog.Logger
	nodes   atomic.Pointer[[]Node]
	inTouch atomic.Bool
}

// NewWatcher returns a Watcher that is empty until Watch fills it.
func NewWatcher(client *nomad.Client, log *slog.Logger) *Watcher {
	return &Watcher{nomad: client, log: log}
}

// Nodes must not be changed by the caller.
func (w *Watcher) Nodes() []Node {
	if nodes := w.nodes.Load(); nodes != nil {
		return *nodes
	}
	return nil
}

// InTouch reports whether Nomad answered the last time that it was asked.
func (w *Watcher) InTouch() bool { return w.inTouch.Load() }

// Watch follows Nomad until ctx ends, and gives tell the names of the hosts that are draining.
func (w *Watcher) Watch(ctx context.Context, tell func(draining map[string]bool)) {
	var index uint64
	for failing := false; ; {
		nodes, next, err := w.list(ctx, index)
		if w.inTouch.Store(err == nil); err == nil {
			draining := map[string]bool{}
			for _, node := range nodes {
				if node.Draining {
					draining[node.Name] = true
				}
			}
			tell(draining)
			w.nodes.Store(&nodes)
		} else if !failing && ctx.Err() == nil {
			w.log.Warn("cannot watch Nomad's nodes, and so would miss a drain", "error", err)
		}
		if index, failing = next, err != nil; !beacon.Sleep(ctx, rest+time.Duration(len(nodes))*restPerNode) {
			return
		}
	}
}

func (w *Watcher) list(ctx context.Context, after uint64) (nodes []Node, index uint64, _ error) {
	ctx, cancel := context.WithTimeout(ctx, queryWait*3/2)
	defer cancel()
	stubs, meta, err := w.nomad.Nodes().List((&nomad.QueryOptions{WaitIndex: after, WaitTime: queryWait}).WithContext(ctx))
	if err != nil {
		return nil, 0, err
	}
	known := map[string]Node{}
	for _, node := range w.Nodes() {
		known[node.ID] = node
	}
	for _, stub := range stubs {
		if stub.Drivers[task.Driver] == nil {
			continue
		}
		node := Node{ID: stub.ID, Name: stub.Name, Revision: stub.ModifyIndex, Down: stub.Status == nomad.NodeStatusDown || stub.Status == nomad.NodeStatusDisconnected}
		// One that is down may have left its name to a new machine.
		node.Draining, node.Closed = stub.Drain && !node.Down, stub.SchedulingEligibility == nomad.NodeSchedulingIneligible && !node.Down
		if node.Draining && known[node.ID].Revision == node.Revision {
			node.Deadline = known[node.ID].Deadline
		} else if node.Draining {
			whole, _, err := w.nomad.Nodes().Info(node.ID, new(nomad.QueryOptions).WithContext(ctx))
			if err != nil {
				return nil, 0, err
			} else if whole.DrainStrategy != nil {
				node.Deadline = whole.DrainStrategy.ForceDeadline
			}
		}
		nodes = append(nodes, node)
	}
	return nodes, meta.LastIndex, nil
}

// Jobs lists those with an allocation on a node.
func (w *Watcher) Jobs(ctx context.Context, node Node) (jobs []string, _ error) {
	allocations, _, err := w.nomad.Nodes().Allocations(node.ID, new(nomad.QueryOptions).WithContext(ctx))
	for _, allocation := range allocations {
		jobs = append(jobs, allocation.JobID)
	}
	return jobs, err
}
