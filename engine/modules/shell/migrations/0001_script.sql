-- The approved version of each script. Earlier ones are in their proposals.
CREATE TABLE scripts (
    number      INTEGER PRIMARY KEY AUTOINCREMENT,
    agent       TEXT NOT NULL,
    name        TEXT NOT NULL,
    content     TEXT NOT NULL,
    hash        TEXT NOT NULL,
    network     INTEGER NOT NULL,
    source      TEXT NOT NULL,
    proposal    TEXT NOT NULL,
    approved_at INTEGER NOT NULL,
    UNIQUE (agent, name)
);
