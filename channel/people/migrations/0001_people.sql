CREATE TABLE people (
    name TEXT PRIMARY KEY,
    role TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE accounts (
    channel TEXT NOT NULL,
    account TEXT NOT NULL,
    person  TEXT NOT NULL REFERENCES people ON DELETE CASCADE,
    PRIMARY KEY (channel, account),
    UNIQUE (person, channel)
) WITHOUT ROWID;
