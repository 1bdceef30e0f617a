package vaultinject

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/yurt-sandbox/yurt/internal/policy"
)

// maxAttempts bounds the fresh starts of a request whose credentials keep changing.
const maxAttempts = 3

// injection is one credential, header or secret, ready to go into one request.
type injection struct {
	*entry
	*reading
	binding binding
	// text is what the binding is filled with. A secret fills nothing, since it is within a header's.
	text Secret
}

// Inject adds the credentials to out. Each must Match the request and have been
// given to Keep. It adds all or none: on an error, which is always a *Refusal, out
// is untouched. It replaces out's Header, Trailer or URL rather than writing to them.
func (s *Session) Inject(ctx context.Context, out *http.Request, t policy.Target, r policy.Request, credentials []*Credential) error {
	if len(credentials) == 0 {
		return nil
	}
	if echoes(out.Method) {
		return forbidden(credentials[0].Name, "is not sent with TRACE or TRACK, which would send it back")
	}
	for range maxAttempts {
		injections, err := s.prepare(ctx, t, r, credentials)
		if err == nil {
			err = s.admit(ctx, injections)
		}
		if errors.Is(err, errSuperseded) {
			continue
		} else if err != nil {
			return err
		}
		for _, in := range injections {
			if s.traces.add(in.address, in.binding, in.reading); !in.isSecret() {
				in.binding.fill(out, in.text)
				in.binding.dropTrailer(out)
			}
		}
		return nil
	}
	return notNow(credentials[0].Name, "the sandbox's credentials are being changed")
}

// dropTrailer is for origins that would let a trailer override the header that was filled.
func (b binding) dropTrailer(out *http.Request) {
	if b.Query == "" {
		out.Trailer = out.Trailer.Clone()
		out.Trailer.Del(cmp.Or(b.Header, authorization))
	}
}

// prepare judges the request by the terms that are stored with each secret.
func (s *Session) prepare(ctx context.Context, t policy.Target, r policy.Request, credentials []*Credential) ([]injection, error) {
	injections := make([]injection, 0, len(credentials))
	for _, c := range credentials {
		if c.address().isSecret() {
			// Only the header rules in Vault say where a secret goes.
			continue
		}
		more, err := s.prepareOne(ctx, t, r, c.address())
		if err != nil {
			return nil, err
		}
		for _, in := range more {
			for _, other := range injections {
				if !in.isSecret() && !other.isSecret() && other.binding.slot() == in.binding.slot() {
					return nil, forbidden(other.name, fmt.Sprintf("and %s would both fill %s; narrow their bindings, or give the sandbox only one", Describe(c.Name), in.binding.slot()))
				}
			}
		}
		injections = append(injections, more...)
	}
	return injections, nil
}

func (s *Session) prepareOne(ctx context.Context, t policy.Target, r policy.Request, a address) ([]injection, error) {
	in, err := s.obtain(ctx, a)
	if err != nil {
		return nil, err
	} else if a.isHeaders() {
		return s.prepareHeaders(ctx, t, in)
	}
	b, bound := match(in.bindings, t, r)
	if !bound {
		return nil, notBound(a.name)
	}
	in.binding, in.text = b, in.value
	return []injection{in}, nil
}

func notBound(name string) *Refusal {
	return forbidden(name, "is not bound to this request, according to Vault")
}

// obtain returns an injection that has yet to be given its binding.
func (s *Session) obtain(ctx context.Context, a address) (injection, error) {
	e, held, err := s.resolve(ctx, a)
	switch {
	case err != nil:
	case held.refusal != nil:
		err = new(*held.refusal)
	case expired(held.terms):
		err = hasExpired(a.name)
	}
	return injection{entry: e, reading: held}, err
}

// admit counts the request against every limit, or against none.
func (s *Session) admit(ctx context.Context, injections []injection) (err error) {
	var refunds []func()
	defer func() {
		if err != nil {
			for _, refund := range refunds {
				refund()
			}
		}
	}()
	// The sandbox's own limits come first, so that what they refuse costs others nothing.
	for _, take := range []func(context.Context, injection) (func(), error){s.takeOwn, s.takeShared} {
		for _, in := range injections {
			if in.terms.RateLimit == nil {
				continue
			}
			refund, err := take(ctx, in)
			if err != nil {
				return err
			}
			refunds = append(refunds, refund)
		}
	}
	// Waiting on Vault may have outlasted a credential that was ready earlier.
	for _, in := range injections {
		if in.life.Err() != nil || expired(in.terms) || !in.usable(s.injector.timing) {
			return errSuperseded
		}
	}
	return nil
}
