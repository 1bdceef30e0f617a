-- +goose Up

CREATE SEQUENCE host_revisions;

CREATE TABLE hosts (
    name        text PRIMARY KEY,
    -- What it last published, which stands in while Consul is down.
    listing     jsonb NOT NULL,
    lost        boolean NOT NULL DEFAULT false,
    -- Rises with those two, so that replicas can tell when to read them again.
    revision    bigint NOT NULL DEFAULT nextval('host_revisions'),
    -- When either of its services last answered, and when its gateway did.
    heard_at    timestamptz NOT NULL DEFAULT now(),
    renewed_at  timestamptz NOT NULL DEFAULT '-infinity',
    -- The instant of its gateway's clock that its next lease counts from.
    instant     jsonb NOT NULL DEFAULT '{}',
    -- No lease that it holds or may yet be sent outlasts this.
    lease_until timestamptz NOT NULL DEFAULT now()
);

-- The lost host that a spare slot is on. It does not count towards its pool meanwhile.
ALTER TABLE slots ADD stranded_on text REFERENCES hosts ON DELETE SET NULL;
CREATE INDEX slots_stranded ON slots (stranded_on) WHERE stranded_on IS NOT NULL;
