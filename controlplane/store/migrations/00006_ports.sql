-- +goose Up

CREATE TABLE ports (
    sandbox_id text NOT NULL REFERENCES sandboxes ON DELETE CASCADE,
    port       integer NOT NULL,
    settings   jsonb NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (sandbox_id, port)
);

-- One row for each secret. A repeated request cannot be given its first secret
-- again, so it gets another under the same id.
CREATE TABLE port_tokens (
    hash       bytea PRIMARY KEY,
    id         text NOT NULL,
    sandbox_id text NOT NULL,
    port       integer NOT NULL,
    -- The API key that made it, whose revocation ends it.
    key_id     text NOT NULL,
    created_at timestamptz NOT NULL,
    expires_at timestamptz NOT NULL,
    FOREIGN KEY (sandbox_id, port) REFERENCES ports ON DELETE CASCADE
);
CREATE INDEX port_tokens_by_port ON port_tokens (sandbox_id, port);

-- A trigger, so that no way of deleting a sandbox can leave a port open.
-- +goose StatementBegin
CREATE FUNCTION remove_ports() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM ports WHERE sandbox_id = NEW.id;
    RETURN NULL;
END $$;
-- +goose StatementEnd
CREATE TRIGGER remove_ports AFTER UPDATE OF state ON sandboxes
    FOR EACH ROW WHEN (NEW.state IN ('deleting', 'deleted')) EXECUTE FUNCTION remove_ports();
