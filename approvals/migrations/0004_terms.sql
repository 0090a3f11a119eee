-- Grants that end. Each is a row of its own, so that a short one never replaces a longer one.
CREATE TABLE grants_with_terms (
    number     INTEGER PRIMARY KEY AUTOINCREMENT,
    id         TEXT GENERATED ALWAYS AS ('g' || number) VIRTUAL,
    agent      TEXT NOT NULL,
    tool       TEXT NOT NULL,
    scope      TEXT NOT NULL,
    granted_by TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    channel    TEXT NOT NULL DEFAULT '',
    account    TEXT NOT NULL DEFAULT '',
    private    INTEGER NOT NULL DEFAULT 0,
    -- A grant with neither of these lasts until it is revoked.
    ends_at    INTEGER NOT NULL DEFAULT 0,
    task       TEXT NOT NULL DEFAULT '',
    -- These are set if it covers only the identical call.
    call       TEXT NOT NULL DEFAULT '',
    summary    TEXT NOT NULL DEFAULT '',
    calls_left INTEGER NOT NULL DEFAULT 0
);
-- The id of a revoked grant is in the audit, and must not be given out again.
INSERT INTO sqlite_sequence SELECT 'grants_with_terms', seq FROM sqlite_sequence WHERE name = 'grants';
INSERT INTO grants_with_terms (number, agent, tool, scope, granted_by, created_at, channel, account, private)
    SELECT number, agent, tool, scope, granted_by, created_at, channel, account, private FROM grants;
DROP TABLE grants;
ALTER TABLE grants_with_terms RENAME TO grants;

CREATE INDEX grants_by_scope ON grants (agent, tool, scope, call);
CREATE UNIQUE INDEX grants_that_last ON grants (agent, tool, scope) WHERE ends_at = 0 AND task = '';
CREATE INDEX grants_by_end ON grants (ends_at) WHERE ends_at > 0;
CREATE INDEX grants_by_task ON grants (task) WHERE task != '';

-- How long the grant that came with the approval was given for, in words.
ALTER TABLE proposals ADD COLUMN granted_for TEXT NOT NULL DEFAULT '';
