ALTER TABLE mcp_tools ADD COLUMN hints TEXT NOT NULL DEFAULT '';
ALTER TABLE mcp_tools ADD COLUMN held INTEGER NOT NULL DEFAULT 0; -- it differs from its row in mcp_accepted, or has none

-- The definitions that may reach a model. They outlast their tool and their server, so that
-- neither can come back changed and pass for the first of its name.
CREATE TABLE mcp_accepted (
    server      TEXT NOT NULL,
    name        TEXT NOT NULL,
    remote      TEXT NOT NULL,
    description TEXT NOT NULL,
    schema      TEXT NOT NULL,
    hints       TEXT NOT NULL,
    version     TEXT NOT NULL,
    PRIMARY KEY (server, name)
);

-- One row for each server whose first list of tools has been seen.
CREATE TABLE mcp_reviews (
    server   TEXT PRIMARY KEY,
    proposal TEXT NOT NULL DEFAULT '',   -- its latest card, until that is accounted for
    cards    INTEGER NOT NULL DEFAULT 0, -- how many were sent
    since    INTEGER NOT NULL DEFAULT 0, -- since this time
    rejected TEXT NOT NULL DEFAULT '[]'  -- JSON: the codes of the changes that people have rejected
) WITHOUT ROWID;

INSERT INTO mcp_accepted SELECT server, name, remote, description, schema, hints, version FROM mcp_tools;
INSERT INTO mcp_reviews (server) SELECT name FROM mcp_servers WHERE listed_at != 0;
