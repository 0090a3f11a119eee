-- A person's wish to take file changes back. The changes themselves are in the agent's trash.
CREATE TABLE undos (
    number   INTEGER PRIMARY KEY AUTOINCREMENT,
    run      INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    subject  TEXT NOT NULL, -- the run's id, or that of an earlier undo of it
    person   TEXT NOT NULL, -- empty for the operator
    stamp    TEXT NOT NULL,
    reply_to TEXT NOT NULL,
    state    TEXT NOT NULL DEFAULT 'pending',
    lines    TEXT NOT NULL DEFAULT 'null',
    asked_at INTEGER NOT NULL
);
CREATE INDEX undos_by_run ON undos (run);
CREATE INDEX undos_pending ON undos (number) WHERE state = 'pending';
