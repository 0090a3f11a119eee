CREATE TABLE people (
    name TEXT PRIMARY KEY,
    role TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE accounts (
    channel TEXT NOT NULL,
    account TEXT NOT NULL,
    person  TEXT NOT NULL REFERENCES people ON DELETE CASCADE,
    paired  INTEGER NOT NULL, -- else it is from the configuration
    PRIMARY KEY (channel, account),
    UNIQUE (person, channel)
) WITHOUT ROWID;

CREATE TABLE pairing_codes (
    digest     BLOB PRIMARY KEY,
    person     TEXT NOT NULL REFERENCES people ON DELETE CASCADE,
    expires_at INTEGER NOT NULL
) WITHOUT ROWID;

-- Wrong codes, while any code is open.
CREATE TABLE pairing_guesses (
    channel TEXT NOT NULL,
    account TEXT NOT NULL,
    at      INTEGER NOT NULL
);
