-- Whether the operator had declared the call read-only when it was made.
ALTER TABLE calls ADD COLUMN read_only INTEGER NOT NULL DEFAULT 0;
