package pool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/yurt-sandbox/yurt/internal/beacon"
)

const (
	// watchInterval gathers a job's events, which come several at a time.
	watchInterval = 150 * time.Millisecond
	// A listing has every slot's job, so the time between two grows with them. It mends
	// what no event has told of, and is all that there is if Nomad's events are turned off.
	listEvery, listEveryPerJob = 5 * time.Second, 6 * time.Millisecond
	// subscribePatience is for such a Nomad, which may neither accept a subscription nor refuse it.
	subscribePatience = time.Second
)

func (c *nomadScheduler) watch(ctx context.Context, publish func([]Pool)) {
	c.announce = publish
	for warned := false; ; warned = true {
		began := time.Now()
		err := c.follow(ctx)
		// Once for each outage.
		if (!warned || time.Since(began) > time.Minute) && ctx.Err() == nil {
			c.log.Warn("cannot watch Nomad; using what it last said", "error", err)
		}
		if !beacon.Sleep(ctx, watchInterval) {
			return
		}
	}
}

// follow lists the jobs, and between listings looks up each that an event names. It
// subscribes first, so that no change falls between the two.
func (c *nomadScheduler) follow(ctx context.Context) error {
	subscription, stop := context.WithCancel(ctx)
	defer stop()
	impatience := time.AfterFunc(subscribePatience, stop)
	named, streamErr := subscribe(subscription, c.nomad)
	impatience.Stop()
	for {
		jobs, err := c.list(ctx)
		if err != nil {
			return err
		}
		rest := max(c.listEvery, time.Duration(jobs)*listEveryPerJob)
		if streamErr != nil {
			// Nomad may only have been away, so this does not wait as long.
			beacon.Sleep(ctx, rest/10)
			return fmt.Errorf("subscribe to its events: %w", streamErr)
		}
		if err := c.followEvents(ctx, named, time.After(rest)); err != nil {
			return err
		}
	}
}

func (c *nomadScheduler) followEvents(ctx context.Context, named *namedJobs, until <-chan time.Time) (err error) {
	for err == nil {
		select {
		case <-until:
			return nil
		case err = <-named.ended:
		case <-named.some:
			beacon.Sleep(ctx, watchInterval)
			for id := range named.take() {
				err = errors.Join(err, c.lookUp(ctx, id))
			}
			c.publish()
		}
	}
	return err
}

// namedJobs reads events whatever else is being done, since Nomad drops a reader that falls behind.
type namedJobs struct {
	some  chan struct{}
	ended chan error

	mu  sync.Mutex
	ids map[string]bool
}

func subscribe(ctx context.Context, client *nomad.Client) (*namedJobs, error) {
	stream, err := client.EventStream().Stream(ctx, map[nomad.Topic][]string{nomad.TopicJob: {"*"}}, 0, query(ctx))
	if err != nil {
		return nil, err
	}
	n := &namedJobs{some: make(chan struct{}, 1), ended: make(chan error, 1), ids: map[string]bool{}}
	go func() {
		for batch := range stream {
			if batch.Err != nil {
				n.ended <- batch.Err
				return
			}
			n.add(batch.Events)
		}
		n.ended <- io.EOF
	}()
	return n, nil
}

func (n *namedJobs) add(events []nomad.Event) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, event := range events {
		n.ids[event.Key] = true
	}
	select {
	case n.some <- struct{}{}:
	default:
	}
}

func (n *namedJobs) take() (ids map[string]bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	ids, n.ids = n.ids, map[string]bool{}
	return ids
}
