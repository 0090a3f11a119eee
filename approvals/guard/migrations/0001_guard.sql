-- At most one row: the last audit row that the detectors have read.
CREATE TABLE guard_cursor (
    one   INTEGER PRIMARY KEY CHECK (one = 1),
    audit INTEGER NOT NULL
);

-- The audit rows that count towards a rule, for as long as its window.
CREATE TABLE guard_signals (
    agent  TEXT NOT NULL,
    rule   TEXT NOT NULL,
    audit  INTEGER NOT NULL,
    at     INTEGER NOT NULL,
    weight INTEGER NOT NULL,
    PRIMARY KEY (agent, rule, audit)
) WITHOUT ROWID;

CREATE TABLE findings (
    number   INTEGER PRIMARY KEY AUTOINCREMENT,
    agent    TEXT NOT NULL,
    rule     TEXT NOT NULL,
    level    TEXT NOT NULL,
    summary  TEXT NOT NULL,
    evidence TEXT NOT NULL, -- JSON
    opinion  TEXT NOT NULL DEFAULT '',
    at       INTEGER NOT NULL
);
CREATE INDEX findings_by_rule ON findings (agent, rule, at);

CREATE TABLE quarantines (
    agent  TEXT PRIMARY KEY,
    reason TEXT NOT NULL,
    since  INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE canaries (
    agent TEXT PRIMARY KEY,
    value TEXT NOT NULL
) WITHOUT ROWID;
