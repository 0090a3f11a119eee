-- The data that a task has read and that was older than its max_data_age, or of unknown age. One row for each source.
CREATE TABLE stale_data (
    task    TEXT NOT NULL REFERENCES tasks (id) ON DELETE CASCADE,
    source  TEXT NOT NULL,
    as_of   INTEGER NOT NULL, -- the oldest that the source gave, or 0 if it never said
    earlier INTEGER NOT NULL DEFAULT 0, -- it was read before the task was last reopened
    PRIMARY KEY (task, source)
) WITHOUT ROWID;
CREATE INDEX stale_data_by_source ON stale_data (source, as_of);
