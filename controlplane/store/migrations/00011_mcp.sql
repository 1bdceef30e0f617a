-- +goose Up

-- An MCP server keeps no state, and a model calls it several times at once. So its
-- sandboxes carry its limit as a label, and are counted here as a quota's are.
-- +goose StatementBegin
CREATE FUNCTION check_mcp_limit() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    server  text := NEW.metadata ->> 'yurt.mcp';
    allowed bigint := NEW.metadata ->> 'yurt.mcp.limit';
    used    bigint;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('mcp'), hashtext(NEW.project_id || ' ' || server));
    SELECT count(*) INTO used FROM sandboxes
    WHERE project_id = NEW.project_id AND state <> 'deleted' AND state <> 'deleting' AND metadata @> jsonb_build_object('yurt.mcp', server);
    IF used > allowed THEN
        RAISE 'over quota' USING ERRCODE = 'YQ001', DETAIL = jsonb_build_object('level', 'MCP server', 'what', 'sandboxes', 'limit', allowed, 'used', used);
    END IF;
    RETURN NULL;
END $$;
-- +goose StatementEnd

CREATE TRIGGER mcp_limit_on_insert AFTER INSERT ON sandboxes
    FOR EACH ROW WHEN (NEW.metadata ? 'yurt.mcp' AND NEW.metadata ->> 'yurt.mcp.limit' ~ '^[0-9]{1,9}$') EXECUTE FUNCTION check_mcp_limit();
