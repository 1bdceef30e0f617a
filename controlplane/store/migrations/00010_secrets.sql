-- +goose Up

-- All of a named secret but its value, which only Vault has.
CREATE TABLE secrets (
    project_id bigint NOT NULL REFERENCES projects,
    name       text NOT NULL,
    id         text NOT NULL UNIQUE,
    -- False once deleted. The row stays, so that its revision does.
    live       boolean NOT NULL DEFAULT false,
    -- The revision only rises. The version starts again when the name is reused.
    revision   bigint NOT NULL DEFAULT 0,
    version    bigint NOT NULL DEFAULT 0,
    metadata   jsonb NOT NULL DEFAULT '{}',
    -- Set before Vault is written, and cleared after it is purged.
    in_vault   boolean NOT NULL DEFAULT true,
    created_at timestamptz NOT NULL DEFAULT now(),
    updated_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (project_id, name)
);
CREATE INDEX secrets_to_purge ON secrets (updated_at) WHERE NOT live AND in_vault;

-- The header rules that Vault may have. They never change, so sandboxes share them.
CREATE TABLE header_rules (
    id         text PRIMARY KEY,
    project_id bigint NOT NULL,
    -- The calls that are about to give them to a sandbox. One that dies never says so, and lapses.
    holders    integer NOT NULL,
    held_until timestamptz NOT NULL
);

-- These references decide a race between a purge and a fork.
ALTER TABLE sandboxes
    ADD header_rules text REFERENCES header_rules
        GENERATED ALWAYS AS (CASE WHEN state <> 'deleted' THEN network->'headers'->>'id' END) STORED,
    ADD settled_header_rules text REFERENCES header_rules
        GENERATED ALWAYS AS (CASE WHEN state <> 'deleted' THEN settled_network->'headers'->>'id' END) STORED;
CREATE INDEX sandboxes_by_header_rules ON sandboxes (header_rules) WHERE header_rules IS NOT NULL;
CREATE INDEX sandboxes_by_settled_header_rules ON sandboxes (settled_header_rules) WHERE settled_header_rules IS NOT NULL;
