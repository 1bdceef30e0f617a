-- +goose Up

-- A build that has an id and a name, and waits to be given its steps.
CREATE TABLE build_drafts (
    id         text PRIMARY KEY,
    project_id bigint NOT NULL REFERENCES projects,
    spec       jsonb NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX build_drafts_by_project ON build_drafts (project_id);

-- An upload that any of the project's builds can name. The hash is the uploader's word, and only a name.
CREATE TABLE build_files (
    project_id bigint NOT NULL REFERENCES projects,
    hash       text NOT NULL,
    context_id text NOT NULL UNIQUE REFERENCES build_contexts ON DELETE CASCADE,
    PRIMARY KEY (project_id, hash)
);

-- So that a log can be read from a line without reading all before it.
ALTER TABLE build_logs
    ADD at       timestamptz NOT NULL DEFAULT now(),
    ADD newlines integer GENERATED ALWAYS AS (length(encode(data, 'escape')) - length(replace(encode(data, 'escape'), E'\n', ''))) STORED;

ALTER TABLE template_tags ADD moved_at timestamptz NOT NULL DEFAULT now();

-- Until then a create is about to take it, and it gets no attendant.
ALTER TABLE volumes ADD wanted_until timestamptz NOT NULL DEFAULT '-infinity';
