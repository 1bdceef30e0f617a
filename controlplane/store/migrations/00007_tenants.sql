-- +goose Up

-- A quota is an api.Quota. A deleted row stays, so that its name is never given out again.
ALTER TABLE organisations ADD quota jsonb NOT NULL DEFAULT '{}', ADD deleted_at timestamptz;
ALTER TABLE projects ADD quota jsonb NOT NULL DEFAULT '{}', ADD deleted_at timestamptz;

ALTER TABLE api_keys
    DROP CONSTRAINT api_keys_role_check,
    ADD CONSTRAINT api_keys_role_check CHECK (role IN ('sandbox', 'viewer', 'member', 'admin', 'operator')),
    ADD expires_at          timestamptz,
    -- A key's id, or an operator's name. A token works only while that key does.
    ADD created_by          text NOT NULL DEFAULT '',
    ADD sandbox_id          text REFERENCES sandboxes ON DELETE CASCADE,
    ADD requests_per_minute bigint,
    ADD CONSTRAINT api_keys_token_check CHECK ((role = 'sandbox') = (sandbox_id IS NOT NULL));
CREATE INDEX api_keys_by_project ON api_keys (project_id, created_at, id) WHERE sandbox_id IS NULL;
CREATE INDEX api_keys_by_sandbox ON api_keys (sandbox_id) WHERE sandbox_id IS NOT NULL;

-- Each token has idempotency keys of its own. A project's have ''.
ALTER TABLE idempotency_keys
    ADD token_id text NOT NULL DEFAULT '',
    DROP CONSTRAINT idempotency_keys_pkey,
    ADD PRIMARY KEY (project_id, token_id, key);

-- All that it holds beyond its template, whether or not other snapshots share it.
-- stored_bytes would not do: what a snapshot added outlives it in the later ones.
ALTER TABLE snapshots ADD own_bytes bigint NOT NULL DEFAULT 0;
CREATE INDEX snapshots_by_owner ON snapshots (project_id);

-- The memory that it counts for, and NULL while it does not count as running.
ALTER TABLE sandboxes ADD held_mb integer;

-- A step that ends in a new VM holds that VM's memory from its start. So a reboot is
-- refused before anything is stopped, and what is under way is not refused halfway.
-- +goose StatementBegin
CREATE FUNCTION hold_memory() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.held_mb := coalesce((NEW.shape #>> '{resources,memory_mb}')::integer, 0);
    IF NEW.state IN ('suspending', 'suspended') AND NEW.plan ? 'wake' THEN
        NEW.held_mb := greatest(NEW.held_mb, (NEW.plan #>> '{wake,resources,memory_mb}')::integer,
            (SELECT (shape #>> '{resources,memory_mb}')::integer FROM snapshots WHERE id = NEW.source_id));
    ELSIF NEW.state IN ('suspended', 'failed', 'deleting', 'deleted') THEN
        NEW.held_mb := NULL;
    END IF;
    RETURN NEW;
END $$;
-- +goose StatementEnd
CREATE TRIGGER hold_memory BEFORE INSERT OR UPDATE OF state, shape, plan, source_id ON sandboxes
    FOR EACH ROW EXECUTE FUNCTION hold_memory();
UPDATE sandboxes SET state = state WHERE state <> 'deleted';

-- What some projects use of the quota of that name.
-- +goose StatementBegin
CREATE FUNCTION quota_used(what text, owners bigint[]) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF what <> 'stored_bytes' THEN
        RETURN (
            SELECT CASE what WHEN 'sandboxes' THEN count(*) WHEN 'running_sandboxes' THEN count(held_mb) ELSE coalesce(sum(held_mb), 0) END
            FROM sandboxes WHERE project_id = ANY (owners) AND state <> 'deleted' AND state <> 'deleting');
    END IF;
    -- A volume counts in full, since nothing may refuse the storing of what it holds.
    RETURN (SELECT coalesce(sum(size_mb), 0) << 20 FROM volumes WHERE project_id = ANY (owners))
        + (SELECT coalesce(sum(log_bytes), 0) FROM builds WHERE project_id = ANY (owners)) + (
        -- A build's steps each count for what they added, and its base for the whole.
        SELECT coalesce(sum(CASE WHEN kind = 'template' AND class = '' THEN stored_bytes ELSE greatest(own_bytes, stored_bytes) END), 0) FROM snapshots n
        WHERE project_id = ANY (owners) AND kind <> 'volume' AND (listed OR kind NOT IN ('named', 'periodic', 'fork', 'suspend')
            OR EXISTS (SELECT FROM builds WHERE disk_id = n.id) OR EXISTS (SELECT FROM sandboxes WHERE snapshot_id = n.id) OR EXISTS (SELECT FROM sandboxes WHERE source_id = n.id)));
END $$;
-- +goose StatementEnd

-- Raises YQ001 if the row just written takes its project or organisation over one of
-- the quotas named. An unsized row will store an unknown amount, so it needs some room
-- to be left; a snapshot needs that even if the others being taken are as large as can be.
-- +goose StatementBegin
CREATE FUNCTION enforce_quotas(project bigint, whats text[], unsized boolean, snapshot text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    tenant record;
    level  record;
    what   text;
    used   bigint;
    coming bigint;
BEGIN
    -- The row's foreign key has locked the project, so this cannot cross with its deletion.
    SELECT p.organisation_id, p.deleted_at, p.quota AS own, o.quota AS shared INTO tenant
    FROM projects p JOIN organisations o ON o.id = p.organisation_id WHERE p.id = project;
    IF tenant.deleted_at IS NOT NULL THEN
        RAISE 'the project has been deleted' USING ERRCODE = 'YQ002';
    ELSIF NOT (tenant.own || tenant.shared) ?| whats THEN
        RETURN;
    END IF;
    -- Held until the commit. Each statement from here on sees what earlier holders wrote.
    PERFORM pg_advisory_xact_lock(hashtext('quota'), hashint8(tenant.organisation_id));
    FOR level IN
        SELECT 'project' AS name, tenant.own AS quota, ARRAY[project] AS owners
        UNION ALL SELECT 'organisation', tenant.shared, ARRAY(SELECT id FROM projects WHERE organisation_id = tenant.organisation_id)
    LOOP
        FOREACH what IN ARRAY whats LOOP
            CONTINUE WHEN NOT level.quota ? what;
            used := quota_used(what, level.owners);
            coming := 0;
            IF snapshot IS NOT NULL THEN
                SELECT coalesce(sum((shape #>> '{resources,memory_mb}')::integer + (shape #>> '{resources,disk_mb}')::integer), 0) << 20 INTO coming
                FROM snapshots WHERE project_id = ANY (level.owners) AND state <> 'stored' AND id <> snapshot
                    AND kind = 'named' AND listed;
            END IF;
            IF used + coming + (unsized AND what = 'stored_bytes')::integer > (level.quota ->> what)::bigint THEN
                RAISE 'over quota' USING ERRCODE = 'YQ001', DETAIL = jsonb_build_object(
                    'level', level.name, 'what', what, 'limit', level.quota -> what, 'used', used, 'coming', coming);
            END IF;
        END LOOP;
    END LOOP;
END $$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION check_quotas() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_TABLE_NAME = 'volumes' THEN
        PERFORM enforce_quotas(NEW.project_id, '{stored_bytes}', false, NULL);
    ELSIF TG_TABLE_NAME = 'builds' THEN
        PERFORM enforce_quotas(NEW.project_id, '{stored_bytes}', true, NULL);
    ELSIF TG_TABLE_NAME = 'snapshots' THEN
        PERFORM enforce_quotas(NEW.project_id, '{stored_bytes}', true, CASE WHEN NEW.kind <> 'template' THEN NEW.id END);
    ELSIF TG_OP = 'INSERT' THEN
        -- No suspend is refused, so a full store has to stop new sandboxes.
        PERFORM enforce_quotas(NEW.project_id, '{sandboxes,running_sandboxes,memory_mb,stored_bytes}', true, NULL);
    ELSIF OLD.held_mb IS NULL THEN
        PERFORM enforce_quotas(NEW.project_id, '{running_sandboxes,memory_mb}', false, NULL);
    ELSE
        PERFORM enforce_quotas(NEW.project_id, '{memory_mb}', false, NULL);
    END IF;
    RETURN NULL;
END $$;
-- +goose StatementEnd

-- Only growth is checked, so a tenant that is over its quota can still suspend and delete.
CREATE TRIGGER quota_on_insert AFTER INSERT ON sandboxes FOR EACH ROW EXECUTE FUNCTION check_quotas();
CREATE TRIGGER quota_on_growth AFTER UPDATE ON sandboxes
    FOR EACH ROW WHEN (NEW.held_mb > coalesce(OLD.held_mb, -1)) EXECUTE FUNCTION check_quotas();
CREATE TRIGGER quota_on_insert AFTER INSERT ON builds FOR EACH ROW EXECUTE FUNCTION check_quotas();
CREATE TRIGGER quota_on_insert AFTER INSERT ON volumes FOR EACH ROW EXECUTE FUNCTION check_quotas();
CREATE TRIGGER quota_on_insert AFTER INSERT ON snapshots
    FOR EACH ROW WHEN (NEW.kind NOT IN ('periodic', 'fork', 'suspend', 'volume')) EXECUTE FUNCTION check_quotas();
-- Naming a suspended sandbox's snapshot keeps it beyond the next suspend.
CREATE TRIGGER quota_on_listing AFTER UPDATE OF listed ON snapshots
    FOR EACH ROW WHEN (NEW.kind = 'suspend' AND NEW.listed AND NOT OLD.listed) EXECUTE FUNCTION check_quotas();

-- Unlogged, so that a request waits for no disk. A crash fills every allowance.
CREATE UNLOGGED TABLE allowances (
    owner   text PRIMARY KEY,
    -- When it will be full again, which is at most a minute away.
    full_at timestamptz NOT NULL
);

-- Takes one request from each allowance that has a rate, or from none: then it gives the
-- position of one that is empty, and how long to wait. A caller may drain only its share
-- of each. Callers list the narrowest first, so that they lock in one order.
-- +goose StatementBegin
CREATE FUNCTION spend_request(owners text[], rates bigint[], shares float8[], OUT spent integer, OUT wait interval) LANGUAGE plpgsql AS $$
DECLARE
    cost  interval;
    after timestamptz[];
BEGIN
    FOR i IN 1 .. cardinality(owners) LOOP
        CONTINUE WHEN rates[i] IS NULL;
        cost := interval '1 minute' / rates[i];
        INSERT INTO allowances AS a VALUES (owners[i], '-infinity') ON CONFLICT (owner) DO UPDATE SET full_at = a.full_at WHERE false;
        after[i] := (SELECT greatest(full_at, clock_timestamp()) + cost FROM allowances WHERE owner = owners[i]);
        wait := after[i] - clock_timestamp() - greatest(cost, interval '1 minute' * shares[i]);
        IF wait > '0' THEN
            spent := i;
            RETURN;
        END IF;
    END LOOP;
    FOR i IN 1 .. cardinality(owners) LOOP
        CONTINUE WHEN rates[i] IS NULL;
        UPDATE allowances SET full_at = after[i] WHERE owner = owners[i];
    END LOOP;
    spent := 0;
    wait := '0';
END $$;
-- +goose StatementEnd
