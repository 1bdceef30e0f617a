-- +goose Up

-- What each sandbox has exchanged with each destination.
CREATE TABLE traffic (
    sandbox_id     text NOT NULL REFERENCES sandboxes ON DELETE CASCADE,
    host           text NOT NULL,
    port           integer NOT NULL,
    protocol       text NOT NULL,
    connections    bigint NOT NULL,
    sent_bytes     bigint NOT NULL,
    received_bytes bigint NOT NULL,
    last_at        timestamptz NOT NULL,
    -- Its retention counts from here. An index on last_at would be written at each collection.
    kept_since     timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (sandbox_id, host, port, protocol)
);
CREATE INDEX traffic_by_age ON traffic (kept_since);

-- The last batch that has been stored from each of a host's gateway processes.
CREATE TABLE traffic_streams (
    host   text NOT NULL,
    stream text NOT NULL,
    batch  bigint NOT NULL,
    PRIMARY KEY (host, stream)
);

-- Usage is worked out from when it changed, so time passes without anyone counting it.
-- Each change adds a row, in its own transaction, and the leader folds them into the next
-- two tables. Reads take in both, so it does not matter when, or in what order.
CREATE TABLE usage_changes (
    project_id     bigint NOT NULL,
    -- Not now(), by which a transaction that waited for a row would change it before its holder did.
    at             timestamptz NOT NULL DEFAULT clock_timestamp(),
    sandboxes      bigint NOT NULL DEFAULT 0,
    vcpus          bigint NOT NULL DEFAULT 0,
    memory_mb      bigint NOT NULL DEFAULT 0,
    stored_bytes   bigint NOT NULL DEFAULT 0,
    sent_bytes     bigint NOT NULL DEFAULT 0,
    received_bytes bigint NOT NULL DEFAULT 0
);

-- A meter is one of those columns. An hour in which it did not change has no row.
CREATE TABLE usage_hours (
    project_id bigint NOT NULL,
    hour       timestamptz NOT NULL,
    meter      text NOT NULL,
    change     numeric NOT NULL,
    -- The sum of each change by the seconds of the hour that had passed before it.
    lateness   numeric NOT NULL,
    PRIMARY KEY (project_id, hour, meter)
);

-- The sum of all of a meter's hours, so that recent usage is read without the rest.
CREATE TABLE usage_levels (
    project_id bigint NOT NULL,
    meter      text NOT NULL,
    level      numeric NOT NULL,
    PRIMARY KEY (project_id, meter)
);

-- A sandbox is also suspending while what an ended VM left is collected from its host.
-- +goose StatementBegin
CREATE FUNCTION has_vm(state text, plan jsonb) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN state IN ('running', 'pausing', 'paused', 'waking')
    OR state = 'suspending' AND (plan @> '{"before": "failed"}' OR plan ? 'parked_at') IS NOT TRUE;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION meter_sandbox() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    had integer := (has_vm(OLD.state, OLD.plan) IS TRUE)::integer;
    has integer := (has_vm(NEW.state, NEW.plan) IS TRUE)::integer;
    changed_at timestamptz := clock_timestamp();
BEGIN
    IF had > has AND NEW.state = 'suspending' AND NEW.plan ? 'parked_at' THEN
        -- That is by the host's clock, so it is held between now and when the VM was last known to be there.
        SELECT least(changed_at, greatest((NEW.plan ->> 'parked_at')::timestamptz, max(at))) INTO changed_at
        FROM sandbox_events WHERE sandbox_id = NEW.id AND state IN ('running', 'paused');
    END IF;
    INSERT INTO usage_changes (project_id, at, sandboxes, vcpus, memory_mb) VALUES (coalesce(NEW.project_id, OLD.project_id), changed_at, has - had,
        has * coalesce((NEW.shape #>> '{resources,vcpus}')::bigint, 0) - had * coalesce((OLD.shape #>> '{resources,vcpus}')::bigint, 0),
        has * coalesce((NEW.shape #>> '{resources,memory_mb}')::bigint, 0) - had * coalesce((OLD.shape #>> '{resources,memory_mb}')::bigint, 0));
    RETURN NULL;
END $$;
-- +goose StatementEnd

CREATE TRIGGER meter_insert AFTER INSERT ON sandboxes FOR EACH ROW WHEN (has_vm(NEW.state, NEW.plan)) EXECUTE FUNCTION meter_sandbox();
CREATE TRIGGER meter_delete AFTER DELETE ON sandboxes FOR EACH ROW WHEN (has_vm(OLD.state, OLD.plan)) EXECUTE FUNCTION meter_sandbox();
CREATE TRIGGER meter_update AFTER UPDATE OF state, plan, shape ON sandboxes FOR EACH ROW
    WHEN (has_vm(NEW.state, NEW.plan) <> has_vm(OLD.state, OLD.plan) OR has_vm(NEW.state, NEW.plan) AND NEW.shape <> OLD.shape) EXECUTE FUNCTION meter_sandbox();

-- What a snapshot counts for, as in quota_counted. That also asks whether anything still refers
-- to it, which no one row's trigger can tell under races; here it counts until it is swept.
-- +goose StatementBegin
CREATE FUNCTION snapshot_bytes(kind text, class text, own_bytes bigint, stored_bytes bigint) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN CASE WHEN kind = 'volume' THEN 0 WHEN kind = 'template' AND class = '' THEN stored_bytes ELSE greatest(own_bytes, stored_bytes) END;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION meter_storage() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    had bigint;
    has bigint;
BEGIN
    CASE TG_TABLE_NAME
    WHEN 'volumes' THEN
        had := OLD.size_mb::bigint << 20;
        has := NEW.size_mb::bigint << 20;
    WHEN 'builds' THEN
        had := OLD.log_bytes;
        has := NEW.log_bytes;
    WHEN 'snapshots' THEN
        had := snapshot_bytes(OLD.kind, OLD.class, OLD.own_bytes, OLD.stored_bytes);
        has := snapshot_bytes(NEW.kind, NEW.class, NEW.own_bytes, NEW.stored_bytes);
    END CASE;
    IF coalesce(has, 0) <> coalesce(had, 0) THEN
        INSERT INTO usage_changes (project_id, stored_bytes) VALUES (coalesce(NEW.project_id, OLD.project_id), coalesce(has, 0) - coalesce(had, 0));
    END IF;
    RETURN NULL;
END $$;
-- +goose StatementEnd

CREATE TRIGGER meter AFTER INSERT OR DELETE OR UPDATE OF size_mb ON volumes FOR EACH ROW EXECUTE FUNCTION meter_storage();
CREATE TRIGGER meter AFTER INSERT OR DELETE OR UPDATE OF log_bytes ON builds FOR EACH ROW EXECUTE FUNCTION meter_storage();
CREATE TRIGGER meter AFTER INSERT OR DELETE OR UPDATE OF kind, class, own_bytes, stored_bytes ON snapshots FOR EACH ROW EXECUTE FUNCTION meter_storage();

-- History begins now, with what there is. Making the triggers has locked out writers.
INSERT INTO usage_changes (project_id, sandboxes, vcpus, memory_mb)
SELECT project_id, count(*), coalesce(sum((shape #>> '{resources,vcpus}')::bigint), 0), coalesce(sum((shape #>> '{resources,memory_mb}')::bigint), 0)
FROM sandboxes WHERE has_vm(state, plan) GROUP BY project_id;
INSERT INTO usage_changes (project_id, stored_bytes)
SELECT project_id, sum(bytes) FROM (
    SELECT project_id, size_mb::bigint << 20 AS bytes FROM volumes
    UNION ALL SELECT project_id, log_bytes FROM builds
    UNION ALL SELECT project_id, snapshot_bytes(kind, class, own_bytes, stored_bytes) FROM snapshots
) kept GROUP BY project_id;
