package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/hostapi"
)

// Egress is all that decides a sandbox's traffic, read at one instant.
type Egress struct {
	hostapi.Sandbox
	hostapi.Revision
	Tenant
	Host, UserID, ProjectName, Root string
	Network                         api.Network
	OrgCeiling, ProjectCeiling      *api.Ceiling
	// Credentials are those in its scopes with a name that it lists. Its own come after its ancestors'.
	Credentials []Credential
	Ancestors   []string
	// Secrets has the revision of each that its header rules name, unless that is deleted.
	Secrets map[string]int64
}

const (
	withTenant = ` FROM sandboxes s JOIN projects p ON p.id = s.project_id JOIN organisations o ON o.id = p.organisation_id `
	// itsCredentials includes deleted ones, whose versions still count.
	itsCredentials = ` FROM credentials c WHERE c.organisation_id = o.id AND c.project_id IN (0, p.id)
		AND c.user_id IN ('', s.user_id) AND c.sandbox_id = ANY (s.ancestors || ARRAY['', s.id]) AND c.name = ANY (` + listedNames + `) `
	listedNames = `ARRAY(SELECT split_part(listed, '@', 1) FROM jsonb_array_elements_text(s.network->'credentials') listed)`
	// itsSecrets includes deleted ones too.
	itsSecrets   = ` FROM secrets k WHERE s.header_rules IS NOT NULL AND k.project_id = p.id AND k.name = ANY (` + namedSecrets + `) `
	namedSecrets = `ARRAY(SELECT jsonb_path_query(s.network, '$.headers.hosts[*].secrets[*]') #>> '{}')`
	revision     = ` s.network_version, o.ceiling_version + p.ceiling_version + (SELECT coalesce(sum(c.version), 0)::bigint` + itsCredentials + `)
		+ (SELECT coalesce(sum(k.revision), 0)::bigint` + itsSecrets + `) `
)

const (
	// mayHaveTraffic takes in a create that has a host, a delete that a host has not confirmed,
	// and whatever is on a lost host until its lease is over.
	mayHaveTraffic = ` s.network IS NOT NULL AND s.host <> '' AND s.state <> 'deleted'
		AND coalesce((SELECT lease_until > now() FROM hosts WHERE hosts.name = s.host AND lost), NOT` + unconnected + `) `
	unconnected = ` (s.state IN ('failed', 'restoring') OR` + leavingFailure + `) `
)

// Egress returns ErrNotFound unless the sandbox may have traffic. One that is being
// deleted, or has failed, is allowed none.
func (s *Store) Egress(ctx context.Context, id string) (Egress, error) {
	return one[Egress](ctx, s.db, ErrNotFound, `
		SELECT s.id, s.generation,`+revision+`, o.id, p.id, s.host, s.user_id, o.name || '/' || p.name, s.egress_root,
			CASE WHEN s.state = 'deleting' OR`+unconnected+`THEN '{}' ELSE s.network END, o.ceiling, p.ceiling,
			(SELECT jsonb_agg(jsonb_build_object('Org', c.organisation_id, 'Name', c.name, 'Project', c.project_id, 'UserID', c.user_id,
				'Sandbox', c.sandbox_id, 'Terms', c.terms, 'Version', c.version)
				ORDER BY array_position(s.ancestors || s.id, c.sandbox_id))`+itsCredentials+`AND c.terms IS NOT NULL), s.ancestors,
			(SELECT jsonb_object_agg(k.name, k.revision)`+itsSecrets+`AND k.live)
		`+withTenant+`WHERE s.id = $1 AND`+mayHaveTraffic, id)
}

// Policy is the little that comparing the record with a gateway needs.
type Policy struct {
	hostapi.Sandbox
	hostapi.Revision
	Root string
	// Awake is set if its guest can be called.
	Awake bool
}

// Policies lists what a host's gateway should enforce.
func (s *Store) Policies(ctx context.Context, host string) ([]Policy, error) {
	return all[Policy](ctx, s.db, `SELECT s.id, s.generation,`+revision+`, s.egress_root, s.state = 'running'`+withTenant+
		`WHERE s.host = $1 AND s.state <> 'creating' AND`+mayHaveTraffic, host)
}

// Affected lists, by host, the sandboxes within owner that may have traffic and, if
// credential is set, list that name.
func (s *Store) Affected(ctx context.Context, owner Owner, credential string) (map[string][]string, error) {
	return s.byHost(ctx, `SELECT s.host, s.id`+withTenant+`
		WHERE o.id = $1 AND $2::bigint IN (0, p.id) AND $3 IN ('', s.user_id) AND ($4 = '' OR s.id = $4 OR s.ancestors @> ARRAY[$4])
			AND`+mayHaveTraffic+`AND ($5 = '' OR $5 = ANY (`+listedNames+`))`,
		plannedAnew, owner.Org, owner.Project, owner.UserID, owner.Sandbox, credential)
}

func (s *Store) byHost(ctx context.Context, query string, args ...any) (map[string][]string, error) {
	rows, err := all[struct{ Host, ID string }](ctx, s.db, query, args...)
	byHost := map[string][]string{}
	for _, row := range rows {
		byHost[row.Host] = append(byHost[row.Host], row.ID)
	}
	return byHost, err
}

// NetworkVersion is a network as it has been recorded.
type NetworkVersion struct {
	Network api.Network
	Version int64
}

// SetNetwork returns ErrConflict unless the change's sandbox has a VM, or is suspended, and
// if the network's header rules have been purged. A network in E2B's terms has no word for
// credentials, so it keeps those that the sandbox has at that instant.
func (s *Store) SetNetwork(ctx context.Context, network api.Network, change Change) (set NetworkVersion, err error) {
	err = s.audited(ctx, &change, func(tx pgx.Tx) (err error) {
		set, err = one[NetworkVersion](ctx, tx, ErrConflict, `
			UPDATE sandboxes SET network_version = network_version + 1,
				network = $2::jsonb || jsonb_strip_nulls(jsonb_build_object('credentials', CASE WHEN $3 THEN network->'credentials' END))
			WHERE id = $1 AND (state IN ('suspended', 'restoring') OR`+hasVM+`) RETURNING network, network_version`, change.Sandbox, network, network.E2B != nil)
		change.Detail = asJSON(set.Network)
		return err
	})
	return set, err
}

// EditNetwork is SetNetwork with what edit makes of the present one, which nothing changes meanwhile.
func (s *Store) EditNetwork(ctx context.Context, change Change, edit func(api.Network) (api.Network, error)) (set NetworkVersion, err error) {
	err = s.audited(ctx, &change, func(tx pgx.Tx) (err error) {
		if set, err = one[NetworkVersion](ctx, tx, ErrConflict, `
			UPDATE sandboxes SET network_version = network_version + 1
			WHERE id = $1 AND (state IN ('suspended', 'restoring') OR`+hasVM+`) RETURNING coalesce(network, '{}') AS network, network_version`, change.Sandbox); err != nil {
			return err
		}
		if set.Network, err = edit(set.Network); err != nil {
			return err
		}
		change.Detail = asJSON(set.Network)
		_, err = tx.Exec(ctx, `UPDATE sandboxes SET network = $2 WHERE id = $1`, change.Sandbox, set.Network)
		return err
	})
	return set, err
}

// SettleNetwork records that a version has been enforced.
func (s *Store) SettleNetwork(ctx context.Context, id string, version int64, network api.Network) error {
	return s.exec(ctx, `UPDATE sandboxes SET settled_network = $3, settled_version = $2 WHERE id = $1 AND settled_version < $2`, id, version, network)
}

// RestoreNetwork replaces a version with the last that was settled. ErrConflict
// means that a later call has replaced it, and will settle or restore in its turn.
func (s *Store) RestoreNetwork(ctx context.Context, version int64, change Change) error {
	return s.audited(ctx, &change, func(tx pgx.Tx) error {
		row, err := one[struct{ Network string }](ctx, tx, ErrConflict, `
			UPDATE sandboxes SET network = coalesce(settled_network, '{}'), network_version = network_version + 1
			WHERE id = $1 AND network_version = $2 RETURNING network::text`, change.Sandbox, version)
		change.Detail = row.Network
		return err
	})
}

// SetEgressRoot records which root a guest has been given.
func (s *Store) SetEgressRoot(ctx context.Context, id, root string) error {
	return s.exec(ctx, `UPDATE sandboxes SET egress_root = $2 WHERE id = $1`, id, root)
}
