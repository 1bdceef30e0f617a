package vaultinject

import (
	"context"
	"fmt"
	"regexp"
	"strings"
)

// Header rules and named secrets are in folders of their project's scope. A credential's
// name has no slash, so no rule can reach one.
const (
	headersFolder = "headers/"
	secretsFolder = "secrets/"
)

var leafPattern = regexp.MustCompile(`^[a-z0-9_-]{1,128}$`)

func (a address) isHeaders() bool { return strings.HasPrefix(a.name, headersFolder) }
func (a address) isSecret() bool  { return strings.HasPrefix(a.name, secretsFolder) }

// Describe says what a Credential's name stands for, to follow "the".
func Describe(name string) string {
	if secret, ok := strings.CutPrefix(name, secretsFolder); ok {
		return fmt.Sprintf("secret %q", secret)
	} else if strings.HasPrefix(name, headersFolder) {
		return "header rule"
	}
	return fmt.Sprintf("credential %q", name)
}

// SecretLabel is what the audit log has for a secret, where it would have a credential's name.
func SecretLabel(name string) string { return secretsFolder + name }

// SecretName returns a secret's name in its standard spelling. Its error does not quote it.
func SecretName(given string) (string, error) {
	name := strings.ToLower(given)
	if !leafPattern.MatchString(name) || len(name) != len(given) {
		return "", invalid("a secret's name is 1 to 128 letters, digits, _ and -")
	}
	return name, nil
}

// CheckSecret returns the value of a named secret as it will be sent.
func CheckSecret(given Secret) (Secret, error) {
	value, err := cleanLine(given.Reveal())
	return NewSecret(value), valueProblem("the secret's value", err)
}

// PutSecret stores a value that has passed CheckSecret, in place of any of that name.
// It has no bindings: it goes wherever the scope's header rules say.
func (k *Keeper) PutSecret(ctx context.Context, scope Scope, name string, value Secret) error {
	return k.putUnbound(ctx, scope, secretsFolder, name, document{Value: value.Reveal()})
}

// DeleteSecret is idempotent.
func (k *Keeper) DeleteSecret(ctx context.Context, scope Scope, name string) error {
	return k.deleteUnbound(ctx, scope, secretsFolder, name)
}

// PutHeaders stores header rules. An id must always be given the same ones.
func (k *Keeper) PutHeaders(ctx context.Context, scope Scope, id string, headers Headers) error {
	return k.putUnbound(ctx, scope, headersFolder, id, document{Headers: headers.values()})
}

// DeleteHeaders is idempotent.
func (k *Keeper) DeleteHeaders(ctx context.Context, scope Scope, id string) error {
	return k.deleteUnbound(ctx, scope, headersFolder, id)
}

func unboundAddress(scope Scope, folder, leaf string) (address, error) {
	if !leafPattern.MatchString(leaf) {
		return address{}, invalid("%.80q cannot be a name in %s", leaf, folder)
	}
	return address{scope, folder + leaf}, scope.check()
}

func (k *Keeper) putUnbound(ctx context.Context, scope Scope, folder, leaf string, stored document) error {
	a, err := unboundAddress(scope, folder, leaf)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return k.write(ctx, a, stored, Describe(a.name))
}

func (k *Keeper) deleteUnbound(ctx context.Context, scope Scope, folder, leaf string) error {
	a, err := unboundAddress(scope, folder, leaf)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if _, err := k.client.Logical().DeleteWithContext(ctx, k.mounts.metadataPath(a.secretKey())); err != nil {
		return unavailable("delete the "+Describe(a.name), err)
	}
	return nil
}

// readUnbound checks a document again, since an operator may have written it straight into Vault.
func readUnbound(a address, stored document) (*reading, error) {
	if a.isSecret() {
		value, err := CheckSecret(NewSecret(stored.Value))
		return &reading{value: value}, err
	}
	headers, err := ParseHeaders(stored.Headers)
	return &reading{hosts: headers.hosts}, err
}
