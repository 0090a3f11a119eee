CREATE TABLE taint_marks (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    kind   TEXT NOT NULL,
    agent  TEXT NOT NULL,
    name   TEXT NOT NULL,
    source TEXT NOT NULL,
    at     INTEGER NOT NULL,
    UNIQUE (kind, agent, name)
);

-- The addresses that a conversation has been given word for word.
CREATE TABLE taint_addresses (
    conversation INTEGER NOT NULL,
    digest       BLOB NOT NULL,
    by_person    INTEGER NOT NULL,
    PRIMARY KEY (conversation, digest) -- the rowid orders them by age
);

CREATE TABLE taint_fetches (
    root    TEXT PRIMARY KEY,
    fetches INTEGER NOT NULL
) WITHOUT ROWID;

-- Code that is running in an agent's workspace, with the source of any foreign text in its reach.
CREATE TABLE taint_code (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    agent  TEXT NOT NULL,
    source TEXT NOT NULL
);
