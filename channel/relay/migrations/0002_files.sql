-- A file to be sent, in pieces small enough that no transaction holds up the others.
CREATE TABLE file_chunks (
    id         INTEGER PRIMARY KEY,
    file       TEXT NOT NULL,
    position   INTEGER NOT NULL, -- of its first byte in the file
    created_at INTEGER NOT NULL,
    data       BLOB NOT NULL,
    UNIQUE (file, position)
);
CREATE INDEX file_chunks_by_age ON file_chunks (created_at, file);

-- The files that a delivery needs. One file can go to several addresses.
CREATE TABLE outbox_files (
    delivery INTEGER NOT NULL REFERENCES outbox ON DELETE CASCADE,
    file     TEXT NOT NULL,
    PRIMARY KEY (delivery, file)
) WITHOUT ROWID;
CREATE INDEX outbox_files_by_file ON outbox_files (file);
