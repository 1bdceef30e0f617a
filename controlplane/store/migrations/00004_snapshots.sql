-- +goose Up
-- The key to a project's stored snapshots, as Vault has wrapped it.
ALTER TABLE projects ADD snapshot_key text NOT NULL DEFAULT '';

-- A row comes before its files, and stays for as long as anything refers to it.
CREATE TABLE snapshots (
    id           text PRIMARY KEY,
    position     bigint GENERATED ALWAYS AS IDENTITY,
    project_id   bigint NOT NULL REFERENCES projects,
    kind         text NOT NULL CHECK (kind IN ('named', 'periodic', 'fork', 'suspend', 'volume')),
    state        text NOT NULL DEFAULT 'capturing' CHECK (state IN ('capturing', 'captured', 'stored')),
    -- Whether callers see it, which counts as a reference.
    listed       boolean NOT NULL,
    name         text NOT NULL DEFAULT '',
    sandbox_id   text NOT NULL,
    generation   bigint NOT NULL,
    step         bigint NOT NULL,
    -- '' and -1 unless it is a volume's.
    volume_id    text NOT NULL,
    drive        integer NOT NULL,
    host         text NOT NULL,
    -- What it is compared with when it is stored. It does not need that afterwards.
    parent_id    text NOT NULL,
    -- '' if it has no memory.
    class        text NOT NULL DEFAULT '',
    unflushed    boolean NOT NULL DEFAULT false,
    shape        jsonb NOT NULL,
    env          jsonb NOT NULL,
    egress_root  text NOT NULL,
    stored_bytes bigint NOT NULL DEFAULT 0,
    touched_at   timestamptz NOT NULL DEFAULT now(),
    created_at   timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX snapshots_by_project ON snapshots (project_id, created_at, id) WHERE listed;
CREATE INDEX snapshots_by_sandbox ON snapshots (sandbox_id, position);
CREATE INDEX snapshots_unfinished ON snapshots (parent_id) WHERE state <> 'stored';
CREATE UNIQUE INDEX snapshots_by_name ON snapshots (sandbox_id, name) WHERE listed AND name <> '';
CREATE UNIQUE INDEX snapshots_by_step ON snapshots (sandbox_id, step, volume_id) WHERE kind IN ('suspend', 'volume');

-- Only what is named here is ever deleted from a store.
CREATE TABLE doomed_snapshots (
    id         text NOT NULL,
    -- '' for a template's or a base's files in a shared store.
    host       text NOT NULL,
    -- 0 for a template's or a base's.
    project_id bigint NOT NULL,
    purge_at   timestamptz NOT NULL DEFAULT now(),
    -- Unset, it is purged once more, when no upload can be in flight any longer.
    final      boolean NOT NULL DEFAULT false,
    PRIMARY KEY (id, host)
);
CREATE INDEX doomed_snapshots_by_time ON doomed_snapshots (purge_at);

CREATE TABLE volumes (
    id          text PRIMARY KEY,
    project_id  bigint NOT NULL REFERENCES projects,
    name        text NOT NULL,
    size_mb     integer NOT NULL,
    -- Its one writer, and that sandbox's drive and path for it.
    sandbox_id  text REFERENCES sandboxes ON DELETE SET NULL,
    drive       integer NOT NULL DEFAULT 0,
    path        text NOT NULL DEFAULT '',
    snapshot_id text REFERENCES snapshots,
    stored_at   timestamptz,
    created_at  timestamptz NOT NULL DEFAULT now(),
    UNIQUE (project_id, name)
);
CREATE INDEX volumes_by_sandbox ON volumes (sandbox_id) WHERE sandbox_id IS NOT NULL;
CREATE INDEX volumes_by_snapshot ON volumes (snapshot_id) WHERE snapshot_id IS NOT NULL;

ALTER TABLE sandboxes
    DROP CONSTRAINT sandboxes_state_check,
    ADD CONSTRAINT sandboxes_state_check CHECK (state IN (
        'creating', 'running', 'pausing', 'paused', 'waking', 'suspending', 'suspended', 'restoring', 'failed', 'deleting', 'deleted')),
    -- What the current step is to do, and to fall back to.
    ADD plan              jsonb NOT NULL DEFAULT '{}',
    -- Its latest snapshot, and the one that its next VM is to be made from.
    ADD snapshot_id       text REFERENCES snapshots,
    ADD source_id         text REFERENCES snapshots,
    -- Rises whenever its commands are not carried over to the next VM.
    ADD epoch             bigint NOT NULL DEFAULT 0,
    ADD woke_from         text NOT NULL DEFAULT '',
    -- Its earlier hosts, whose gateways may still hold audit events.
    ADD past_hosts        text[] NOT NULL DEFAULT '{}',
    ADD mounts            jsonb,
    -- An interval of 0 is never.
    ADD ttl               interval NOT NULL DEFAULT '0',
    ADD on_expiry         text NOT NULL DEFAULT 'delete' CHECK (on_expiry IN ('delete', 'suspend')),
    ADD idle_timeout      interval NOT NULL DEFAULT '0',
    -- The earliest that it can have been idle for long enough. Its host knows the rest.
    ADD idle_at           timestamptz,
    ADD snapshot_interval interval NOT NULL DEFAULT '0',
    ADD snapshot_at       timestamptz,
    -- The fork that made it, which succeeds or fails as one.
    ADD brood             text NOT NULL DEFAULT '',
    ADD forked_from       text NOT NULL DEFAULT '',
    -- The sandboxes whose credentials it shares, oldest first.
    ADD ancestors         text[];

DROP INDEX sandboxes_in_transition;
CREATE INDEX sandboxes_in_transition ON sandboxes (state)
    WHERE state IN ('creating', 'pausing', 'waking', 'suspending', 'restoring', 'deleting') OR state = 'suspended' AND plan ? 'wake';
DROP INDEX sandboxes_failed;
CREATE INDEX sandboxes_at_rest ON sandboxes (state, updated_at) WHERE state IN ('failed', 'suspended');
CREATE INDEX sandboxes_by_snapshot ON sandboxes (snapshot_id) WHERE snapshot_id IS NOT NULL;
CREATE INDEX sandboxes_by_source ON sandboxes (source_id) WHERE source_id IS NOT NULL;
CREATE INDEX sandboxes_by_snapshot_time ON sandboxes (snapshot_at) WHERE snapshot_at IS NOT NULL AND state = 'running';
CREATE INDEX sandboxes_by_brood ON sandboxes (brood) WHERE brood <> '';
CREATE INDEX sandboxes_by_ancestor ON sandboxes USING gin (ancestors) WHERE ancestors IS NOT NULL;
