package vaultinject

import (
	"fmt"
	"net/http"
	"time"
)

// Refusal is why a request got no credential, and must not be sent.
type Refusal struct {
	// Credential is the name of the one that was refused.
	Credential string
	// Status is 403, 429 or 503.
	Status int
	// Reason is a sentence that is safe to show to the guest and to audit.
	Reason string
	// RetryAfter is whole seconds, and 0 where waiting will not help.
	RetryAfter time.Duration
}

func (r *Refusal) Error() string { return r.Reason }

func refuse(name string, status int, wait time.Duration, predicate string) *Refusal {
	return &Refusal{name, status, Describe(name) + " " + predicate, (wait + time.Second - 1).Truncate(time.Second)}
}

func forbidden(name, predicate string) *Refusal {
	return refuse(name, http.StatusForbidden, 0, predicate)
}

func notNow(name, cause string) *Refusal {
	return refuse(name, http.StatusServiceUnavailable, 2*time.Second, "is unavailable: "+cause)
}

func vaultDown(name string) *Refusal {
	return notNow(name, "Vault is sealed, failing or out of reach")
}

func noToken(name string) *Refusal {
	return notNow(name, "the sandbox has no Vault token yet")
}

func overLimit(name string, requests int, whose string, window time.Duration, ends time.Time) *Refusal {
	return refuse(name, http.StatusTooManyRequests, max(time.Until(ends), time.Second),
		fmt.Sprintf("has reached its limit of %d requests in %d s for %s", requests, window/time.Second, whose))
}
