-- +goose Up

ALTER TABLE snapshots
    DROP CONSTRAINT snapshots_kind_check,
    ADD CONSTRAINT snapshots_kind_check CHECK (kind IN ('named', 'periodic', 'fork', 'suspend', 'volume', 'template'));

ALTER TABLE sandboxes ADD template_version text NOT NULL DEFAULT '';

-- A build that has a disk is a version.
CREATE TABLE builds (
    id          text PRIMARY KEY,
    project_id  bigint NOT NULL REFERENCES projects,
    actor       text NOT NULL,
    -- '' for an image that a create named.
    template    text NOT NULL,
    state       text NOT NULL DEFAULT 'building' CHECK (state IN ('building', 'ready', 'failed', 'cancelled')),
    source      text NOT NULL,
    -- Emptied when it ends, since its arguments may be secrets.
    spec        jsonb NOT NULL,
    -- Set where many callers may want the same build, and share one.
    once_key    text NOT NULL,
    -- Rises when a replica takes it over, which fences off the last.
    attempt     integer NOT NULL DEFAULT 1,
    error       text NOT NULL DEFAULT '',
    log_bytes   bigint NOT NULL DEFAULT 0,
    disk_id     text REFERENCES snapshots,
    launch      jsonb NOT NULL DEFAULT '{}',
    resources   jsonb NOT NULL DEFAULT '{}',
    touched_at  timestamptz NOT NULL DEFAULT now(),
    created_at  timestamptz NOT NULL DEFAULT now(),
    finished_at timestamptz
);
CREATE INDEX builds_by_project ON builds (project_id, created_at, id);
CREATE INDEX builds_by_disk ON builds (disk_id) WHERE disk_id IS NOT NULL;
CREATE INDEX builds_running ON builds (project_id) WHERE state = 'building';
CREATE UNIQUE INDEX builds_once ON builds (project_id, once_key) WHERE once_key <> '' AND (state = 'building' OR disk_id IS NOT NULL);

CREATE TABLE build_logs (
    build_id text NOT NULL REFERENCES builds ON DELETE CASCADE,
    -- The offset after its last byte.
    upto     bigint NOT NULL,
    data     bytea NOT NULL,
    PRIMARY KEY (build_id, upto)
);

CREATE TABLE template_tags (
    project_id bigint NOT NULL REFERENCES projects,
    template   text NOT NULL,
    tag        text NOT NULL,
    version_id text NOT NULL REFERENCES builds,
    PRIMARY KEY (project_id, template, tag)
);
CREATE INDEX template_tags_by_version ON template_tags (version_id);

-- A version as it runs, at one size and for one class of host.
CREATE TABLE template_bases (
    version_id  text NOT NULL REFERENCES builds ON DELETE CASCADE,
    snapshot_id text NOT NULL REFERENCES snapshots,
    used_at     timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (version_id, snapshot_id)
);
CREATE INDEX template_bases_by_snapshot ON template_bases (snapshot_id);

-- The disk after a step. It also holds each snapshot that a running build has taken or found.
CREATE TABLE build_cache (
    snapshot_id text PRIMARY KEY REFERENCES snapshots,
    project_id  bigint NOT NULL REFERENCES projects,
    -- '' is never found.
    key         text NOT NULL,
    used_at     timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX build_cache_by_key ON build_cache (project_id, key);

CREATE TABLE build_contexts (
    id         text PRIMARY KEY,
    project_id bigint NOT NULL REFERENCES projects,
    bytes      bigint NOT NULL DEFAULT 0,
    complete   boolean NOT NULL DEFAULT false,
    touched_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX build_contexts_by_project ON build_contexts (project_id);

CREATE TABLE build_context_parts (
    context_id text NOT NULL REFERENCES build_contexts ON DELETE CASCADE,
    upto       bigint NOT NULL,
    data       bytea NOT NULL,
    PRIMARY KEY (context_id, upto)
);

CREATE TABLE registry_logins (
    project_id bigint NOT NULL REFERENCES projects,
    host       text NOT NULL,
    username   text NOT NULL,
    -- Encrypted under the project's key, which only Vault can unwrap.
    password   bytea NOT NULL,
    updated_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (project_id, host)
);
