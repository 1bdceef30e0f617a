-- +goose Up

-- Changes of state that have no place in a stream yet. Transactions commit out of position's
-- order, so no reader could follow it. One sandbox's do not, since each holds that row's lock.
CREATE TABLE unpublished_events (
    position       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    project_id     bigint NOT NULL,
    sandbox_id     text NOT NULL,
    state          text NOT NULL,
    previous_state text NOT NULL,
    reason         text NOT NULL,
    user_id        text NOT NULL,
    metadata       jsonb NOT NULL,
    forked_from    text NOT NULL,
    at             timestamptz NOT NULL DEFAULT now()
);

-- +goose StatementBegin
CREATE FUNCTION queue_event() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'DELETE' THEN
        -- A create that failed is forgotten, but a listener may have heard of it.
        NEW := OLD;
        NEW.state := 'deleted';
        NEW.reason := CASE OLD.state WHEN 'creating' THEN 'the call that made it failed' ELSE 'its record was removed' END;
    END IF;
    -- No list shows a volume's attendant either.
    IF NEW.state IS DISTINCT FROM OLD.state AND NOT NEW.metadata ? 'yurt=attendant' THEN
        INSERT INTO unpublished_events (project_id, sandbox_id, state, previous_state, reason, user_id, metadata, forked_from)
        VALUES (NEW.project_id, NEW.id, NEW.state, coalesce(OLD.state, ''), NEW.reason, NEW.user_id, NEW.metadata, NEW.forked_from);
    END IF;
    RETURN NULL;
END $$;
-- +goose StatementEnd
CREATE TRIGGER queue_event AFTER INSERT OR UPDATE OF state OR DELETE ON sandboxes FOR EACH ROW EXECUTE FUNCTION queue_event();

-- Each project's events are numbered from 1 with no holes. An event outlives its sandbox's row.
CREATE TABLE published_events (
    project_id     bigint NOT NULL,
    number         bigint NOT NULL,
    -- Random, since a restored backup gives the same numbers to other events.
    mark           bigint NOT NULL,
    -- These two never fall as number rises. The second is the size of the stream so far.
    published_at   timestamptz NOT NULL,
    upto_bytes     bigint NOT NULL,
    sandbox_id     text NOT NULL,
    state          text NOT NULL,
    previous_state text NOT NULL,
    reason         text NOT NULL,
    user_id        text NOT NULL,
    metadata       jsonb NOT NULL,
    forked_from    text NOT NULL,
    at             timestamptz NOT NULL,
    PRIMARY KEY (project_id, number)
);

-- What is known of a project's newest event, and of its newest that is no longer kept.
CREATE TABLE event_streams (
    project_id           bigint PRIMARY KEY,
    number               bigint NOT NULL,
    mark                 bigint NOT NULL,
    published_at         timestamptz NOT NULL,
    upto_bytes           bigint NOT NULL,
    expired_number       bigint NOT NULL DEFAULT 0,
    expired_mark         bigint NOT NULL DEFAULT 0,
    expired_published_at timestamptz NOT NULL DEFAULT '-infinity'
);
-- All that happened before now counts as one event that has expired, so a replay of it is told of a gap.
INSERT INTO event_streams SELECT id, 1, 0, now(), 0, 1, 0, now() FROM projects p WHERE EXISTS (SELECT FROM sandboxes WHERE project_id = p.id);

-- Numbers the oldest events that have been committed, and returns how many. One caller does so
-- at a time, so numbers become visible in order. Its commit waits for the disk, and so takes
-- with it any create that did not.
-- +goose StatementBegin
CREATE FUNCTION publish_events(most integer) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    moved bigint;
BEGIN
    IF NOT EXISTS (SELECT FROM unpublished_events) THEN
        RETURN 0;
    END IF;
    PERFORM pg_advisory_xact_lock(hashtext('events'), 0);
    WITH taken AS (
        DELETE FROM unpublished_events
        WHERE position <= (SELECT max(position) FROM (SELECT position FROM unpublished_events ORDER BY position LIMIT most) oldest)
        RETURNING *
    ), published AS (
        INSERT INTO published_events
        SELECT t.project_id, coalesce(s.number, 0) + row_number() OVER so_far, (random() * 2 ^ 52)::bigint,
            greatest(s.published_at, (SELECT clock_timestamp())),
            coalesce(s.upto_bytes, 0) + sum(200 + octet_length(reason || user_id || metadata::text)) OVER so_far,
            sandbox_id, state, previous_state, reason, user_id, metadata, forked_from, at
        FROM taken t LEFT JOIN event_streams s USING (project_id)
        WINDOW so_far AS (PARTITION BY t.project_id ORDER BY position)
        RETURNING project_id, number, mark, published_at, upto_bytes
    ), advanced AS (
        INSERT INTO event_streams SELECT DISTINCT ON (project_id) * FROM published ORDER BY project_id, number DESC
        ON CONFLICT (project_id) DO UPDATE
        SET number = excluded.number, mark = excluded.mark, published_at = excluded.published_at, upto_bytes = excluded.upto_bytes
    )
    SELECT count(*) INTO moved FROM published;
    RETURN moved;
END $$;
-- +goose StatementEnd

-- The creates that ended in the span of so many seconds from at. Each is counted once for each length of span.
CREATE TABLE create_counts (
    project_id bigint NOT NULL,
    pool       text NOT NULL,
    seconds    integer NOT NULL,
    at         timestamptz NOT NULL,
    host       text NOT NULL,
    -- They took about 2 ^ (bin / 8) microseconds. Failures have 0.
    bin        smallint NOT NULL,
    creates    integer NOT NULL,
    hits       integer NOT NULL,
    failures   integer NOT NULL,
    PRIMARY KEY (project_id, pool, seconds, at, host, bin)
);
CREATE INDEX create_counts_by_time ON create_counts (seconds, at);

-- The last batch that each replica has added to those, so that it can send one again.
CREATE TABLE create_count_batches (
    replica text PRIMARY KEY,
    number  bigint NOT NULL,
    at      timestamptz NOT NULL DEFAULT now()
);
