package vaultinject

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/yurt-sandbox/yurt/api"
)

// reading is Vault's answer about a credential. It does not change once cached.
type reading struct {
	at time.Time
	// refusal, if set, is the whole answer.
	refusal *Refusal

	value    Secret
	terms    api.Terms
	bindings []binding
	// hosts is set, in place of those three, for header rules.
	hosts []hostRule
	// written is when the document last changed, by Vault's clock.
	written time.Time
	lease   *lease
}

func hasExpired(name string) *Refusal { return forbidden(name, "has expired") }

// read fails with a *Refusal if Vault's answer is no, and otherwise if it gave none.
func (s *Session) read(t *token, e *entry, current *lease) (*reading, error) {
	r, err := s.readDocument(t, e.address)
	switch {
	case err != nil:
		return nil, err
	case e.isHeaders() || e.isSecret():
		return r, nil
	case expired(r.terms):
		return nil, hasExpired(e.name)
	case r.terms.Vault != nil:
		if err := s.follow(t, e, r, current); err != nil {
			return nil, err
		}
	}
	// An operator may have written the value straight into Vault.
	value, err := cleanValue(r.value.Reveal())
	if err != nil {
		if r.lease != nil {
			r.lease.drop()
		}
		return nil, forbidden(e.name, "cannot be used: its value in Vault "+err.Error())
	}
	r.value = NewSecret(value)
	return r, nil
}

func (s *Session) readDocument(t *token, a address) (*reading, error) {
	ctx, cancel := context.WithTimeout(t.life, s.injector.timing.call)
	defer cancel()
	unusable := forbidden(a.name, "cannot be used: what Vault holds is not in a form that this gateway knows; set it again")
	stored, err := readRecord[document](ctx, t.client, s.injector.mounts.dataPath(a.secretKey()))
	switch {
	case denied(err):
		if t.lineage.lacks(a.scope) {
			// The grant may have been signed just before the sandbox gained this ancestor.
			s.askForGrant()
		}
		return nil, cmp.Or[error](s.confirm(ctx, t), forbidden(a.name, "is outside this sandbox's scopes, according to Vault"))
	case errors.Is(err, errMalformed):
		return nil, unusable
	case err != nil:
		return nil, err
	case stored.Data == nil:
		return nil, forbidden(a.name, "is not in Vault; set it again")
	}
	if a.isHeaders() || a.isSecret() {
		r, err := readUnbound(a, *stored.Data)
		if stored.Data.Format != documentFormat || err != nil {
			return nil, unusable
		}
		return r, nil
	}
	r := &reading{value: NewSecret(stored.Data.Value), terms: stored.Data.Terms, written: stored.Metadata.Written}
	var bindingErr, referenceErr, limitErr error
	r.bindings, bindingErr = parseBindings(r.terms.Bindings, "")
	r.terms.Vault, referenceErr = checkReference(r.terms.Vault)
	r.terms.RateLimit, limitErr = checkRateLimit(r.terms.RateLimit)
	if stored.Data.Format != documentFormat || cmp.Or(bindingErr, referenceErr, limitErr) != nil {
		return nil, unusable
	}
	return r, nil
}

// follow gives r the value that its reference points at.
func (s *Session) follow(t *token, e *entry, r *reading, current *lease) error {
	// Hanging up on an engine would lose the id of a lease that it then makes.
	ctx, cancel := context.WithTimeout(context.Background(), s.injector.timing.mint)
	defer cancel()
	reference := *r.terms.Vault
	if current != nil && current.reference == reference && !current.retiring() {
		if stands, err := current.stands(ctx); stands {
			r.value, r.lease = current.value, current
			current.expiry.Reset(untilExpiry(r.terms))
			return nil
		} else if err != nil {
			return err
		}
		current.drop()
	}
	began := time.Now()
	reply, err := t.client.Logical().ReadWithContext(ctx, reference.Path)
	switch {
	case denied(err):
		if err := s.confirm(ctx, t); err != nil {
			return err
		}
		s.askForGrant()
		return forbidden(e.name, "points at a Vault path that is not granted to this sandbox; an operator can run `yurt vault grant`")
	case statusOf(err) == http.StatusBadRequest, statusOf(err) == http.StatusMethodNotAllowed:
		s.injector.log.Warn("Vault will not read a credential's path", "scope", e.scope, "credential", e.name, "error", err)
		return forbidden(e.name, "points at a path that Vault will not read; the gateway's log has the cause")
	case err != nil:
		return err
	case reply == nil:
		return forbidden(e.name, "points at a Vault path that holds nothing")
	}
	text, found := field(reply.Data, reference.Field)
	r.value = NewSecret(text)
	if reply.LeaseID != "" {
		r.lease = s.hold(t, e, r, reply, began)
	}
	if !found {
		if r.lease != nil {
			r.lease.drop()
		}
		return forbidden(e.name, fmt.Sprintf("points at a Vault path with no text in the field %q", reference.Field))
	}
	return nil
}

func (s *Session) askForGrant() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.regrantAt.IsZero() {
		s.regrantAt = s.loggedIn.Add(s.injector.timing.regrant)
	}
}

func field(data object, name string) (text string, found bool) {
	// KV version 2 wraps the fields, and has none for a deleted secret.
	if metadata, _ := data["metadata"].(object); metadata["version"] != nil {
		if inner, wrapped := data["data"]; wrapped {
			data, _ = inner.(object)
		}
	}
	switch value := data[name].(type) {
	case string:
		return value, true
	case json.Number:
		return value.String(), true
	}
	return "", false
}
