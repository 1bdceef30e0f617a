package vaultinject

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	vault "github.com/hashicorp/vault/api"

	"github.com/yurt-sandbox/yurt/api"
)

const maxPathBytes = 512

// pathPattern has nothing that means more in HCL or in a policy: no quote, +, * or brace.
var pathPattern = regexp.MustCompile(`^[\w.@:=,~-]+(/[\w.@:=,~-]+)+$`)

// grantedPaths is the record from which a scope's policy is rendered.
type grantedPaths struct {
	Paths []string `json:"paths"`
}

func tidyPath(path string) string {
	return strings.TrimPrefix(strings.TrimSpace(path), "/")
}

func checkPath(path string) error {
	if len(path) > maxPathBytes || !pathPattern.MatchString(path) || strings.Contains(path, "..") || strings.Contains(path+"/", "/./") || path[0] == '.' {
		return errors.New("write a mount and a path beneath it, such as secret/data/github, in letters, digits and . _ - @ : = , ~")
	}
	return nil
}

func (m Mounts) checkGrantable(path string) error {
	stem, wildcard := strings.CutSuffix(path, "*")
	example := stem
	if wildcard {
		example += "x"
	}
	if err := checkPath(example); err != nil {
		return api.Problemf(api.CodeInvalidRequest, "cannot grant %.100q: %v, with a * only at the end", path, err)
	}
	// The last two have a fleet's own secrets, unless it has moved them.
	for _, mount := range []string{"sys", "auth", "identity", "cubbyhole", m.Credentials, m.Transit, m.PKI, "yurt-services", "yurt-mtls"} {
		reserved, stem := strings.ToLower(mount)+"/", strings.ToLower(stem)
		if strings.HasPrefix(stem+"/", reserved) && !wildcard || wildcard && (strings.HasPrefix(stem, reserved) || strings.HasPrefix(reserved, stem)) {
			return api.Problemf(api.CodeInvalidRequest, "cannot grant %q: it reaches into %s/, which is Vault's or Yurt's own", path, mount)
		}
	}
	return nil
}

func covers(granted, path string) bool {
	stem, wildcard := strings.CutSuffix(granted, "*")
	return path == granted || wildcard && strings.HasPrefix(path, stem)
}

// GrantPath lets the scope's credentials point at a Vault path, or with a trailing
// * at all that start so. It is idempotent.
func GrantPath(ctx context.Context, operator *vault.Client, m Mounts, scope Scope, path string) error {
	path = tidyPath(path)
	if err := errors.Join(scope.check(), m.checkGrantable(path)); err != nil {
		return err
	}
	if err := ensureGroup(ctx, operator, m, scope); err != nil {
		return fmt.Errorf("make the Vault group of %s: %w", scope, err)
	}
	return changePaths(ctx, operator, m, scope, func(paths []string) []string { return append(paths, path) })
}

// RevokePath undoes a GrantPath of the same spelling. It is idempotent.
func RevokePath(ctx context.Context, operator *vault.Client, m Mounts, scope Scope, path string) error {
	if err := scope.check(); err != nil {
		return err
	}
	return changePaths(ctx, operator, m, scope, func(paths []string) []string {
		return slices.DeleteFunc(paths, func(granted string) bool { return granted == tidyPath(path) })
	})
}

// GrantedPaths lists, in order, what has been granted to the scope itself.
func GrantedPaths(ctx context.Context, client *vault.Client, m Mounts, scope Scope) ([]string, error) {
	if err := scope.check(); err != nil {
		return nil, err
	}
	paths, _, err := readPaths(ctx, client, m, scope)
	return paths, err
}

func readPaths(ctx context.Context, client *vault.Client, m Mounts, scope Scope) (paths []string, version int, err error) {
	r, err := readRecord[grantedPaths](ctx, client, m.dataPath(grantsKey(scope)))
	if err != nil {
		return nil, 0, fmt.Errorf("read the paths granted to %s: %w", scope, err)
	}
	if r.Data != nil {
		paths = r.Data.Paths
	}
	return paths, r.Metadata.Version, nil
}

func changePaths(ctx context.Context, operator *vault.Client, m Mounts, scope Scope, change func([]string) []string) error {
	for swapped := false; !swapped; {
		paths, version, err := readPaths(ctx, operator, m, scope)
		if err != nil {
			return err
		}
		changed := slices.Compact(slices.Sorted(slices.Values(change(slices.Clone(paths)))))
		if slices.Equal(changed, paths) {
			break
		}
		if swapped, err = swapRecord(ctx, operator, m.dataPath(grantsKey(scope)), version, grantedPaths{changed}); err != nil {
			return fmt.Errorf("record the paths granted to %s: %w", scope, err)
		}
	}
	return syncPolicy(ctx, operator, m, scope)
}

// syncPolicy repeats until the record has stood still across a write, since policies
// have no check-and-set and another operator may be at work.
func syncPolicy(ctx context.Context, operator *vault.Client, m Mounts, scope Scope) error {
	for written := -1; ; {
		paths, version, err := readPaths(ctx, operator, m, scope)
		if err != nil || version == written {
			return err
		}
		paths = slices.DeleteFunc(paths, func(path string) bool { return m.checkGrantable(path) != nil })
		if len(paths) == 0 {
			err = operator.Sys().DeletePolicyWithContext(ctx, m.scopePolicy(scope))
		} else {
			err = operator.Sys().PutPolicyWithContext(ctx, m.scopePolicy(scope), renderPolicy("scope", paths))
		}
		if err != nil {
			return fmt.Errorf("write the policy of %s: %w", scope, err)
		}
		written = version
	}
}

// ensureGroup makes the group that the scope's sandboxes join as they log in. It
// outlives the scope's last path, so that they get the next with no new login.
func ensureGroup(ctx context.Context, operator *vault.Client, m Mounts, scope Scope) error {
	accessor, err := authAccessor(ctx, operator, m)
	if err != nil {
		return err
	}
	path := "identity/group/name/" + m.scopePolicy(scope)
	if _, err := operator.Logical().WriteWithContext(ctx, path, object{"type": "external", "policies": []string{m.scopePolicy(scope)}}); err != nil {
		return err
	}
	var aliasErr error
	// The second look settles a race with another operator to make the alias.
	for range 2 {
		group, err := operator.Logical().ReadWithContext(ctx, path)
		if err != nil {
			return err
		} else if group == nil {
			return errEmptyReply
		}
		if alias, _ := group.Data["alias"].(object); alias["mount_accessor"] == accessor && alias["name"] == string(scope) {
			return nil
		}
		alias := object{"name": scope, "mount_accessor": accessor, "canonical_id": group.Data["id"]}
		if _, aliasErr = operator.Logical().WriteWithContext(ctx, "identity/group-alias", alias); aliasErr == nil {
			break
		}
	}
	return aliasErr
}
