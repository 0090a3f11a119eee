-- Sign-in links and sessions, by the SHA-256 of their secret.
CREATE TABLE admin_passes (
    digest     BLOB PRIMARY KEY,
    kind       TEXT NOT NULL, -- link or session
    person     TEXT NOT NULL, -- empty for the operator
    expires_at INTEGER NOT NULL
) WITHOUT ROWID;

-- At most one row: where the service last listened, or why it could not.
CREATE TABLE admin_listener (
    one     INTEGER PRIMARY KEY CHECK (one = 1),
    url     TEXT NOT NULL,
    problem TEXT NOT NULL
);
