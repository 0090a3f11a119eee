-- The texts that marked skills have had, by which one is recognised after its folder was moved.
CREATE TABLE taint_texts (
    digest BLOB PRIMARY KEY,
    mark   INTEGER NOT NULL REFERENCES taint_marks ON DELETE CASCADE
) WITHOUT ROWID;
CREATE INDEX taint_texts_by_mark ON taint_texts (mark);
