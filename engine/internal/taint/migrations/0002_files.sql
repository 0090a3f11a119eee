-- What tells a marked file from all others, so that it is known again after a move.
CREATE TABLE taint_files (
    identity TEXT PRIMARY KEY, -- the rowid orders them by age
    mark     INTEGER NOT NULL  -- the number of its mark, or 0 for an upload
);
CREATE INDEX taint_files_by_mark ON taint_files (mark);

CREATE TRIGGER taint_files_end_with_their_mark AFTER DELETE ON taint_marks
BEGIN DELETE FROM taint_files WHERE mark = old.number; END;

-- The marked folders that an MCP server can still write to.
CREATE TABLE taint_open_folders (
    name TEXT PRIMARY KEY
) WITHOUT ROWID;
