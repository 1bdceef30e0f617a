-- +goose Up

-- A standing token's secret is derived from its id, under the key below.
ALTER TABLE api_keys ADD standing boolean NOT NULL DEFAULT false;

-- Vault wraps the key, so the database alone gives no token away.
CREATE TABLE token_key (
    sole    boolean PRIMARY KEY DEFAULT true CHECK (sole),
    wrapped text NOT NULL
);
