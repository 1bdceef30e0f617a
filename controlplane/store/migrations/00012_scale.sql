-- +goose Up

-- What the leader has yet to compare with hosts. Unlogged, since a crash brings a new
-- term, which compares them all.
CREATE UNLOGGED TABLE changes (
    kind            text NOT NULL CHECK (kind IN ('host', 'gateway', 'snapshot', 'ceiling', 'credential', 'secret')),
    name            text NOT NULL DEFAULT '',
    organisation_id bigint NOT NULL DEFAULT 0,
    project_id      bigint NOT NULL DEFAULT 0,
    user_id         text NOT NULL DEFAULT '',
    sandbox_id      text NOT NULL DEFAULT ''
);

-- +goose StatementBegin
CREATE FUNCTION note_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    CASE TG_TABLE_NAME
    WHEN 'sandboxes' THEN
        -- The host that it had is enough: a new one matters only once a later change has placed it.
        INSERT INTO changes (kind, name) VALUES ('host', OLD.host);
        IF NEW.network IS NOT NULL THEN
            INSERT INTO changes (kind, name) VALUES ('gateway', OLD.host);
        END IF;
    WHEN 'snapshots' THEN
        INSERT INTO changes (kind, name) VALUES ('snapshot', OLD.id);
    WHEN 'organisations' THEN
        INSERT INTO changes (kind, organisation_id) VALUES ('ceiling', NEW.id);
    WHEN 'projects' THEN
        INSERT INTO changes (kind, organisation_id, project_id) VALUES ('ceiling', NEW.organisation_id, NEW.id);
    WHEN 'credentials' THEN
        INSERT INTO changes VALUES ('credential', NEW.name, NEW.organisation_id, NEW.project_id, NEW.user_id, NEW.sandbox_id);
    WHEN 'secrets' THEN
        INSERT INTO changes (kind, name, project_id) VALUES ('secret', NEW.name, NEW.project_id);
    END CASE;
    RETURN NULL;
END $$;
-- +goose StatementEnd

CREATE TRIGGER note_change AFTER UPDATE ON sandboxes FOR EACH ROW
    WHEN (OLD.host <> '' AND (OLD.state, OLD.host, OLD.generation, OLD.network_version, OLD.egress_root)
        <> (NEW.state, NEW.host, NEW.generation, NEW.network_version, NEW.egress_root))
    EXECUTE FUNCTION note_change();
CREATE TRIGGER note_removal AFTER DELETE ON sandboxes FOR EACH ROW WHEN (OLD.host <> '') EXECUTE FUNCTION note_change();
CREATE TRIGGER note_removal AFTER DELETE ON snapshots FOR EACH ROW EXECUTE FUNCTION note_change();
CREATE TRIGGER note_change AFTER UPDATE OF ceiling_version ON organisations FOR EACH ROW EXECUTE FUNCTION note_change();
CREATE TRIGGER note_change AFTER UPDATE OF ceiling_version ON projects FOR EACH ROW EXECUTE FUNCTION note_change();
CREATE TRIGGER note_change AFTER UPDATE OF version ON credentials FOR EACH ROW EXECUTE FUNCTION note_change();
CREATE TRIGGER note_change AFTER UPDATE OF revision ON secrets FOR EACH ROW EXECUTE FUNCTION note_change();

-- A project uses the sum of its rows. Each change adds one, and the leader folds them into
-- one again. A single counter would make a project's creates wait for each other's commits.
CREATE TABLE tallies (
    project_id bigint NOT NULL,
    sandboxes  bigint NOT NULL,
    running    bigint NOT NULL,
    memory_mb  bigint NOT NULL,
    folded     boolean NOT NULL DEFAULT false
);
CREATE INDEX tallies_by_project ON tallies (project_id);
CREATE INDEX tallies_to_fold ON tallies (project_id) WHERE NOT folded;

-- +goose StatementBegin
CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO tallies VALUES (coalesce(NEW.project_id, OLD.project_id),
        ((NEW.state NOT IN ('deleting', 'deleted')) IS TRUE)::integer - ((OLD.state NOT IN ('deleting', 'deleted')) IS TRUE)::integer,
        num_nonnulls(NEW.held_mb) - num_nonnulls(OLD.held_mb), coalesce(NEW.held_mb, 0) - coalesce(OLD.held_mb, 0));
    RETURN NULL;
END $$;
-- +goose StatementEnd

-- Triggers fire in the order of their names, and these must come before the quotas'.
CREATE TRIGGER count_row AFTER INSERT OR DELETE ON sandboxes FOR EACH ROW EXECUTE FUNCTION tally();
CREATE TRIGGER count_change AFTER UPDATE ON sandboxes FOR EACH ROW
    WHEN (NEW.held_mb IS DISTINCT FROM OLD.held_mb OR (NEW.state IN ('deleting', 'deleted')) <> (OLD.state IN ('deleting', 'deleted')))
    EXECUTE FUNCTION tally();
INSERT INTO tallies SELECT project_id, count(*), count(held_mb), coalesce(sum(held_mb), 0), true
FROM sandboxes WHERE state NOT IN ('deleting', 'deleted') GROUP BY project_id;

-- The earlier function goes on measuring stored bytes.
ALTER FUNCTION quota_used RENAME TO quota_counted;
-- +goose StatementBegin
CREATE FUNCTION quota_used(what text, owners bigint[]) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF what = 'stored_bytes' THEN
        RETURN quota_counted(what, owners);
    END IF;
    RETURN (
        SELECT coalesce(sum(CASE what WHEN 'sandboxes' THEN sandboxes WHEN 'running_sandboxes' THEN running ELSE memory_mb END), 0)
        FROM tallies WHERE project_id = ANY (owners));
END $$;
-- +goose StatementEnd

CREATE INDEX sandboxes_by_idle_time ON sandboxes (idle_at) WHERE idle_at IS NOT NULL AND state IN ('running', 'paused', 'pausing', 'waking');
CREATE INDEX sandboxes_by_state ON sandboxes (project_id, state, position);
CREATE INDEX sandboxes_by_user ON sandboxes (project_id, user_id, position) WHERE user_id <> '' AND state <> 'deleted';
-- With fastupdate, each search would read through all recent changes.
CREATE INDEX sandboxes_by_metadata ON sandboxes USING gin (metadata jsonb_path_ops) WITH (fastupdate = off) WHERE metadata <> '{}' AND state <> 'deleted';
CREATE INDEX sandboxes_by_template ON sandboxes (template_version, created_at) WHERE template_version <> '';
