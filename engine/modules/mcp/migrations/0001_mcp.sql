CREATE TABLE mcp_servers (
    name      TEXT PRIMARY KEY,
    identity  TEXT NOT NULL,                -- a digest of what the name points to
    state     TEXT NOT NULL DEFAULT 'idle',
    since     INTEGER NOT NULL DEFAULT 0,
    cause     TEXT NOT NULL DEFAULT '',
    remedy    TEXT NOT NULL DEFAULT '',
    output    TEXT NOT NULL DEFAULT '',
    told      INTEGER NOT NULL DEFAULT 0,   -- people know of trouble, and not yet of its end
    listed_at INTEGER NOT NULL DEFAULT 0,   -- when its tools last changed; 0 if they were never seen
    left_out  TEXT NOT NULL DEFAULT '[]',   -- JSON
    asked     INTEGER NOT NULL DEFAULT 0,   -- the CLI has the service try it by raising this,
    answered  INTEGER NOT NULL DEFAULT 0    -- and waits for this to follow
) WITHOUT ROWID;

CREATE TABLE mcp_tools (
    server      TEXT NOT NULL,
    name        TEXT NOT NULL,
    remote      TEXT NOT NULL,
    description TEXT NOT NULL,
    schema      TEXT NOT NULL,
    version     TEXT NOT NULL,
    PRIMARY KEY (server, name)
);
