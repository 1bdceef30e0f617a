-- +goose Up

CREATE TABLE organisations (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name       text NOT NULL UNIQUE,
    created_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE projects (
    id              bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    organisation_id bigint NOT NULL REFERENCES organisations,
    name            text NOT NULL,
    created_at      timestamptz NOT NULL DEFAULT now(),
    UNIQUE (organisation_id, name)
);

CREATE TABLE api_keys (
    id         text PRIMARY KEY,
    project_id bigint NOT NULL REFERENCES projects,
    name       text NOT NULL,
    hash       bytea NOT NULL UNIQUE,
    created_at timestamptz NOT NULL DEFAULT now(),
    revoked_at timestamptz
);

CREATE TABLE sandboxes (
    id         text PRIMARY KEY,
    position   bigint GENERATED ALWAYS AS IDENTITY,
    project_id bigint NOT NULL REFERENCES projects,
    state      text NOT NULL CHECK (state IN ('creating', 'running', 'failed', 'deleting', 'deleted')),
    reason     text NOT NULL DEFAULT '',
    generation bigint NOT NULL DEFAULT 1,
    pool       text NOT NULL,
    shape      jsonb NOT NULL,
    env        jsonb NOT NULL,
    metadata   jsonb NOT NULL,
    user_id    text NOT NULL,
    -- Set before the host is asked, so that a crash knows where to look.
    host       text NOT NULL,
    hypervisor text NOT NULL DEFAULT '',
    slot_job   text NOT NULL DEFAULT '',
    -- How long a create waits, and whether it waits even with no room in sight.
    deadline   timestamptz NOT NULL,
    patient    boolean NOT NULL,
    -- Whether the caller was given the id before the create was done.
    announced  boolean NOT NULL,
    -- When a replica last showed that it is working on a transition.
    touched_at timestamptz NOT NULL DEFAULT now(),
    created_at timestamptz NOT NULL DEFAULT now(),
    updated_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX sandboxes_by_project ON sandboxes (project_id, position);
CREATE INDEX sandboxes_present ON sandboxes (project_id, position) WHERE state <> 'deleted';
CREATE INDEX sandboxes_by_host ON sandboxes (host) WHERE state <> 'deleted';
CREATE INDEX sandboxes_in_transition ON sandboxes (state) WHERE state IN ('creating', 'deleting');

CREATE TABLE sandbox_events (
    sandbox_id text NOT NULL REFERENCES sandboxes ON DELETE CASCADE,
    position   bigint GENERATED ALWAYS AS IDENTITY,
    state      text NOT NULL,
    reason     text NOT NULL,
    at         timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (sandbox_id, position)
);

-- A trigger, so that no transition can forget its event.
-- +goose StatementBegin
CREATE FUNCTION record_sandbox_event() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'INSERT' OR NEW.state <> OLD.state THEN
        INSERT INTO sandbox_events (sandbox_id, state, reason) VALUES (NEW.id, NEW.state, NEW.reason);
    END IF;
    RETURN NULL;
END $$;
-- +goose StatementEnd
CREATE TRIGGER record_event AFTER INSERT OR UPDATE OF state ON sandboxes
    FOR EACH ROW EXECUTE FUNCTION record_sandbox_event();

-- One row for each slot's Nomad job. Its state decides the race between a create
-- that claims the slot and a refill that retires it.
CREATE TABLE slots (
    job        text PRIMARY KEY,
    pool       text NOT NULL,
    revision   bigint NOT NULL,
    state      text NOT NULL CHECK (state IN ('spare', 'claimed', 'retired')),
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX slots_unclaimed ON slots (state) WHERE state <> 'claimed';

-- Why a pool cannot fill, from the replica that refills to those that wait.
CREATE TABLE pool_problems (
    pool   text PRIMARY KEY,
    code   text NOT NULL,
    detail text NOT NULL,
    at     timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE idempotency_keys (
    project_id   bigint NOT NULL REFERENCES projects,
    key          text NOT NULL,
    request_hash bytea NOT NULL,
    -- The id that the first request chose for what it makes or does.
    subject      text NOT NULL,
    done         boolean NOT NULL DEFAULT false,
    created_at   timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (project_id, key)
);
CREATE INDEX idempotency_keys_by_subject ON idempotency_keys (subject);
CREATE INDEX idempotency_keys_by_age ON idempotency_keys (created_at);
