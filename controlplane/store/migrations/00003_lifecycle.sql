-- +goose Up

ALTER TABLE sandboxes
    DROP CONSTRAINT sandboxes_state_check,
    ADD CONSTRAINT sandboxes_state_check
        CHECK (state IN ('creating', 'running', 'pausing', 'paused', 'waking', 'failed', 'deleting', 'deleted')),
    -- Rises with each pause and wake, so that a host can tell which came last.
    ADD step       bigint NOT NULL DEFAULT 0,
    ADD auto_wake  boolean NOT NULL DEFAULT true,
    ADD expires_at timestamptz;

DROP INDEX sandboxes_in_transition;
CREATE INDEX sandboxes_in_transition ON sandboxes (state) WHERE state IN ('creating', 'pausing', 'waking', 'deleting');
CREATE INDEX sandboxes_by_expiry ON sandboxes (expires_at) WHERE expires_at IS NOT NULL AND state <> 'deleted';
CREATE INDEX sandboxes_failed ON sandboxes (updated_at) WHERE state = 'failed';
