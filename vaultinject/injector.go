package vaultinject

import (
	"log/slog"
	"time"

	vault "github.com/hashicorp/vault/api"
)

type timing struct {
	// fresh is how long Vault's answer is used without asking again.
	fresh time.Duration
	// stale is how long it is used while Vault cannot be reached.
	stale time.Duration
	// patience is how long requests wait for Vault when they have an older answer,
	// or when it failed the last time.
	patience time.Duration
	// retry is the pause after a call that failed.
	retry time.Duration
	// call bounds a call to Vault, and mint one that may wait on another system.
	call, mint time.Duration
	// regrant is the least time between the logins that a denied path asks for.
	regrant time.Duration
}

var defaultTiming = timing{
	fresh: 10 * time.Second, stale: 25 * time.Second, patience: 500 * time.Millisecond, retry: time.Second,
	call: callTimeout, mint: 15 * time.Second, regrant: 20 * time.Second,
}

// Injector is a gateway's side of Vault.
type Injector struct {
	anonymous  *vault.Client
	mounts     Mounts
	log        *slog.Logger
	timing     timing
	allowances allowances
}

// NewInjector uses the client's address and namespace, and never its token.
func NewInjector(client *vault.Client, m Mounts, log *slog.Logger) *Injector {
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	return &Injector{anonymous: anonymous(client), mounts: m, log: log, timing: defaultTiming}
}

// NewSession makes the Session of one sandbox. It costs nothing until Login.
func (i *Injector) NewSession() *Session {
	return &Session{injector: i, loginTurn: make(chan struct{}, 1)}
}
