CREATE TABLE proposals (
    number       INTEGER PRIMARY KEY AUTOINCREMENT,
    id           TEXT GENERATED ALWAYS AS ('p' || number) VIRTUAL,
    agent        TEXT NOT NULL,
    tool         TEXT NOT NULL,
    args         TEXT NOT NULL,
    precondition TEXT NOT NULL,
    digest       TEXT NOT NULL,
    summary      TEXT NOT NULL,
    diff         TEXT NOT NULL,
    notes        TEXT NOT NULL DEFAULT 'null', -- JSON
    scope        TEXT NOT NULL,
    why          TEXT NOT NULL,
    need         INTEGER NOT NULL,
    grantable    INTEGER NOT NULL,
    requester    TEXT NOT NULL,
    task         TEXT NOT NULL,
    occasion     TEXT NOT NULL,
    run          TEXT NOT NULL,
    state        TEXT NOT NULL,
    created_at   INTEGER NOT NULL,
    expires_at   INTEGER NOT NULL,
    lifetime_ms  INTEGER NOT NULL,
    facts        TEXT NOT NULL,    -- JSON
    approvers    TEXT NOT NULL,    -- JSON: who may decide; null for every approver
    taint        TEXT NOT NULL,
    escalate_at  INTEGER NOT NULL, -- 0 once every approver has been sent a card
    firm         INTEGER NOT NULL, -- it expires on time, seen or not
    remind_at    INTEGER NOT NULL, -- 0 once the approvers have been reminded
    decided_at   INTEGER NOT NULL DEFAULT 0,
    reason       TEXT NOT NULL DEFAULT '',
    outcome      TEXT NOT NULL DEFAULT '',
    opinion      TEXT NOT NULL DEFAULT '',
    granted      TEXT NOT NULL DEFAULT ''
);
CREATE UNIQUE INDEX proposals_by_id ON proposals (id);
CREATE UNIQUE INDEX proposals_open_once ON proposals (digest) WHERE state IN ('pending', 'approved', 'running');
CREATE INDEX proposals_by_state ON proposals (state, expires_at);
CREATE INDEX proposals_ended ON proposals (created_at) WHERE state NOT IN ('pending', 'approved', 'running');
CREATE INDEX proposals_by_task ON proposals (task) WHERE task != '';

CREATE TRIGGER proposals_are_frozen BEFORE UPDATE OF agent, tool, args, precondition, digest ON proposals
BEGIN SELECT RAISE(ABORT, 'a proposed call is frozen'); END;

CREATE TABLE votes (
    proposal TEXT NOT NULL,
    person   TEXT NOT NULL, -- empty for the operator
    channel  TEXT NOT NULL,
    approves INTEGER NOT NULL,
    UNIQUE (proposal, person)
);

CREATE TABLE waiters (
    proposal     TEXT NOT NULL,
    conversation INTEGER NOT NULL,
    task         TEXT NOT NULL,
    run          TEXT NOT NULL,
    PRIMARY KEY (proposal, conversation, task)
) WITHOUT ROWID;
CREATE INDEX waiters_by_task ON waiters (task);

CREATE TABLE grants (
    number     INTEGER PRIMARY KEY AUTOINCREMENT,
    id         TEXT GENERATED ALWAYS AS ('g' || number) VIRTUAL,
    agent      TEXT NOT NULL,
    tool       TEXT NOT NULL,
    scope      TEXT NOT NULL,
    granted_by TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    UNIQUE (agent, tool, scope)
);

CREATE TABLE on_call (
    person TEXT PRIMARY KEY
) WITHOUT ROWID;
