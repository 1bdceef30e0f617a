package vaultinject_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/vaultinject"
)

func TestASecretCannotBePrinted(t *testing.T) {
	secret := vaultinject.NewSecret(pasted)
	var out strings.Builder
	for _, holder := range []any{secret, &secret, struct{ Shown, hidden vaultinject.Secret }{secret, secret}, map[string]any{"a": secret}} {
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d"} {
			fmt.Fprintf(&out, verb, holder)
		}
		Check(t, json.NewEncoder(&out).Encode(holder))
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "holder", holder)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "holder", holder)
	}
	if strings.Contains(out.String(), pasted) {
		t.Errorf("the secret is in %s", &out)
	}
	Equal(t, "the secret", secret.Reveal(), pasted)
	Equal(t, "the zero Secret", vaultinject.Secret{}.Reveal(), "")
}
