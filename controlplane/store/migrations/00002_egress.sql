-- +goose Up

ALTER TABLE api_keys ADD role text NOT NULL DEFAULT 'member' CHECK (role IN ('member', 'admin'));

-- Every version here only rises, so their sum orders a sandbox's policies.
ALTER TABLE organisations ADD ceiling jsonb, ADD ceiling_version bigint NOT NULL DEFAULT 0;
ALTER TABLE projects ADD ceiling jsonb, ADD ceiling_version bigint NOT NULL DEFAULT 0;
ALTER TABLE sandboxes
    -- NULL until the sandbox first has a network.
    ADD network         jsonb,
    ADD network_version bigint NOT NULL DEFAULT 0,
    -- The last network that is known to have been enforced, which a failed change goes back to.
    ADD settled_network jsonb,
    ADD settled_version bigint NOT NULL DEFAULT 0,
    -- The id in Vault of the root that its guest trusts.
    ADD egress_root     text NOT NULL DEFAULT '';

-- All of a credential but its value, which only Vault has. The columns that are
-- narrower than its scope are 0 or ''.
CREATE TABLE credentials (
    organisation_id bigint NOT NULL REFERENCES organisations,
    name            text NOT NULL,
    project_id      bigint NOT NULL,
    user_id         text NOT NULL,
    sandbox_id      text NOT NULL,
    -- NULL once deleted. The row stays, so that its version does.
    terms           jsonb,
    version         bigint NOT NULL DEFAULT 0,
    -- Set before Vault is written, and cleared after it is purged.
    in_vault        boolean NOT NULL,
    updated_at      timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (organisation_id, name, project_id, user_id, sandbox_id)
);
CREATE INDEX credentials_by_sandbox ON credentials (sandbox_id) WHERE sandbox_id <> '';
CREATE INDEX credentials_to_purge ON credentials (updated_at) WHERE terms IS NULL AND in_vault;

-- The sandboxes that Vault may have an entity for. It outlives a forgotten create.
CREATE TABLE vault_identities (
    sandbox_id text PRIMARY KEY,
    granted_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE audit_events (
    id              text PRIMARY KEY,
    organisation_id bigint NOT NULL,
    -- 0 for a change to the whole organisation.
    project_id      bigint NOT NULL,
    at              timestamptz NOT NULL DEFAULT clock_timestamp(),
    verdict         text NOT NULL,
    sandbox         text NOT NULL DEFAULT '',
    user_id         text NOT NULL DEFAULT '',
    credential      text NOT NULL DEFAULT '',
    protocol        text NOT NULL DEFAULT '',
    host            text NOT NULL DEFAULT '',
    port            integer NOT NULL DEFAULT 0,
    method          text NOT NULL DEFAULT '',
    path            text NOT NULL DEFAULT '',
    rule            text NOT NULL DEFAULT '',
    count           bigint NOT NULL DEFAULT 0,
    actor           text NOT NULL DEFAULT '',
    action          text NOT NULL DEFAULT '',
    detail          text NOT NULL DEFAULT ''
);
CREATE INDEX audit_by_project ON audit_events (organisation_id, project_id, at, id);
CREATE INDEX audit_by_sandbox ON audit_events (sandbox, at, id) WHERE sandbox <> '';
CREATE INDEX audit_by_user ON audit_events (project_id, user_id, at, id) WHERE user_id <> '';
CREATE INDEX audit_by_verdict ON audit_events (organisation_id, project_id, verdict, at, id) WHERE verdict <> 'injected';
CREATE INDEX audit_by_age ON audit_events (at);
