CREATE TABLE api_tokens (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    name       TEXT NOT NULL UNIQUE,
    digest     BLOB NOT NULL UNIQUE,
    report_to  TEXT NOT NULL,
    created_at INTEGER NOT NULL
);

-- What each token has made, which is all that it may read.
CREATE TABLE api_requests (
    number   INTEGER PRIMARY KEY,
    token    INTEGER NOT NULL,
    key      TEXT, -- the SHA-256 of the idempotency key in hex, if there was one
    digest   BLOB NOT NULL,
    resource TEXT NOT NULL UNIQUE,
    UNIQUE (token, key)
);
CREATE INDEX api_requests_by_token ON api_requests (token, number);
