package archive

import (
	"context"
	"errors"
	"strings"
)

var errInjected = errors.New("injected failure")

// A fate is what becomes of one call to the bucket.
type fate int

const (
	succeeds fate = iota
	fails
	failsButLands
	failsAndLandsLater
	dies // and so do all of the actor's later calls
)

// An actor is one Save, Delete or Collect, and the bucket as that sees it. Only one
// actor runs at a time, from one call to the next, so a seed fixes the whole run.
type actor struct {
	world      *world
	resume     chan fate
	parked     chan struct{}
	next       string // the call at which it is parked
	dead, done bool
}

func (w *world) start(work func(*Store)) *actor {
	a := &actor{world: w, resume: make(chan fate), parked: make(chan struct{})}
	go func() {
		work(w.store(a))
		a.done = true
		a.parked <- struct{}{}
	}()
	<-a.parked
	w.actors = append(w.actors, a)
	return a
}

func (a *actor) step(f fate) {
	a.resume <- f
	<-a.parked
}

func (a *actor) await(call string) fate {
	if a.dead {
		return fails
	}
	a.next = call
	a.parked <- struct{}{}
	f := <-a.resume
	a.dead = f == dies
	a.world.trace = append(a.world.trace, call+[...]string{"", " fails", " fails but lands", " lands later", " dies"}[f])
	return f
}

func (a *actor) write(call string, apply func()) error {
	switch a.await(call) {
	case succeeds:
		apply()
		return nil
	case failsButLands:
		apply()
	case failsAndLandsLater, dies:
		a.world.inTransit = append(a.world.inTransit, apply)
	}
	return errInjected
}

func (a *actor) Put(ctx context.Context, name string, data []byte) error {
	return a.write("put "+name, func() {
		_ = a.world.bucket.Put(ctx, name, data)
		a.world.suspect = a.world.suspect || strings.HasPrefix(name, manifestRecord.folder)
	})
}

func (a *actor) Delete(ctx context.Context, name string) error {
	return a.write("delete "+name, func() {
		_ = a.world.bucket.Delete(ctx, name)
		a.world.suspect = a.world.suspect || strings.HasPrefix(name, chunksFolder)
	})
}

func (a *actor) Get(ctx context.Context, name string, limit int) ([]byte, error) {
	if a.await("get "+name) != succeeds {
		return nil, errInjected
	}
	return a.world.bucket.Get(ctx, name, limit)
}

// List is as weak as the contract allows: it shows only what was there throughout.
func (a *actor) List(ctx context.Context, folder string, visit func(string) error) error {
	if a.await("list "+folder) != succeeds {
		return errInjected
	}
	return a.world.bucket.List(ctx, folder, func(name string) error {
		if _, there := a.world.bucket.objects[name]; !there {
			return nil
		}
		return visit(name)
	})
}
