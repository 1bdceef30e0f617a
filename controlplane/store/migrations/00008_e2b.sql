-- +goose Up

-- A standing token's secret is derived from its id, under the key below.
ALTER TABLE api_keys ADD standing boolean NOT NULL DEFAULT false;

-- Vault wraps the key, so the database alone gives no token away.
CREATE TABLE token_key (
    sole    boolean PRIMARY KEY DEFAULT true CHECK (sole),
    wrapped text NOT NULL
);

CREATE INDEX api_keys_standing ON api_keys (created_at) WHERE standing;

ALTER TABLE sandboxes
    DROP CONSTRAINT sandboxes_on_expiry_check,
    ADD CONSTRAINT sandboxes_on_expiry_check CHECK (on_expiry IN ('delete', 'delete_awake', 'suspend', 'suspend_disk')),
    ADD all_ports jsonb;

CREATE INDEX snapshots_by_project_and_name ON snapshots (project_id, name, created_at) WHERE listed AND name <> '';
