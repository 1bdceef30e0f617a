package controlplane

import (
	"context"

	"github.com/yurt-sandbox/yurt/controlplane/store"
)

// once makes a call to a guest happen once for its idempotency key. The key is tied
// to an id, and the guest ignores an id that it has seen. The guest's memory is
// bounded, so the key is also marked done.
type once struct {
	store.Outcome
	service *Service
	attempt store.Attempt
}

func (s *Service) once(ctx context.Context, attempt store.Attempt) (o *once, err error) {
	o = &once{Outcome: store.Outcome{Subject: store.NewID("c")}, service: s, attempt: attempt}
	if attempt.Key != "" {
		o.Outcome, err = s.store.Begin(ctx, attempt, o.Subject)
	}
	return o, err
}

func (o *once) refresh(ctx context.Context) (err error) {
	if o.attempt.Key != "" {
		o.Outcome, err = o.service.store.Recall(ctx, o.attempt)
	}
	return err
}

// finish does not hold up the answer: until it commits, the guest remembers.
func (o *once) finish() {
	if o.attempt.Key == "" || o.Done {
		return
	}
	o.Done = true
	go func() {
		if err := o.service.store.Finish(o.service.life, o.attempt); err != nil {
			o.service.log.Warn("cannot mark an idempotency key done", "error", err)
		}
	}()
}
