// Package vaultinject keeps credentials in Vault and adds them to a sandbox's
// requests, so that the guest can use a secret and never see it.
//
// It has three users, and Vault's policies keep them apart. The operator calls
// Setup, GrantPath and RotateRoot. The control plane has a Keeper, which writes
// secrets and signs grants but reads no secret. The gateway has an Injector, which
// exchanges a sandbox's grant for a token that reads that sandbox's scopes only.
package vaultinject

import (
	"fmt"
	"io"
	"log/slog"
)

const redacted = "[secret]"

// Secret is text that cannot be printed, logged or marshalled by accident.
type Secret struct {
	// fmt calls no method on an unexported field, but shows a pointer as an address.
	text *string
}

// NewSecret hides text.
func NewSecret(text string) Secret { return Secret{&text} }

// Reveal returns the text, which is "" for the zero Secret.
func (s Secret) Reveal() string {
	if s.text == nil {
		return ""
	}
	return *s.text
}

// Format implements fmt.Formatter.
func (Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, redacted) }

// LogValue implements slog.LogValuer.
func (Secret) LogValue() slog.Value { return slog.StringValue(redacted) }

// MarshalText implements encoding.TextMarshaler.
func (Secret) MarshalText() ([]byte, error) { return []byte(redacted), nil }
