-- At most one row. The master key itself is only ever in the slots.
CREATE TABLE vault (
    one       INTEGER PRIMARY KEY CHECK (one = 1),
    id        TEXT NOT NULL,
    recipient TEXT NOT NULL, -- the master key's public half
    revision  INTEGER NOT NULL
);

CREATE TABLE vault_slots (
    kind TEXT PRIMARY KEY,
    data TEXT NOT NULL -- JSON; only the passphrase slot has any
) WITHOUT ROWID;

CREATE TABLE secrets (
    name       TEXT PRIMARY KEY,
    sealed     BLOB NOT NULL,
    agents     TEXT NOT NULL,
    hosts      TEXT NOT NULL,
    updated_at INTEGER NOT NULL
);
