-- The commands that are running. The row is how another process sees one, and asks for its end.
CREATE TABLE running_commands (
    number     INTEGER PRIMARY KEY AUTOINCREMENT,
    subject    TEXT NOT NULL,            -- its proposal, or its run if it has none
    command    TEXT NOT NULL,
    started_at INTEGER NOT NULL,
    ends_by    INTEGER NOT NULL,
    latest     TEXT NOT NULL DEFAULT '', -- the end of its output, with secrets masked
    killed_by  TEXT NOT NULL DEFAULT ''
);
