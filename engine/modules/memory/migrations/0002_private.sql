-- An entry may belong to one person, and each person has keys of their own. Those of format 1 stay shared.
CREATE TABLE memories_new (
    -- Every save takes a new one, so it orders the entries by their last change.
    number     INTEGER PRIMARY KEY AUTOINCREMENT,
    agent      TEXT NOT NULL,
    person     TEXT NOT NULL DEFAULT '', -- empty if it is shared
    key        TEXT NOT NULL,
    text       TEXT NOT NULL,
    updated_by TEXT NOT NULL,
    updated_at INTEGER NOT NULL,
    UNIQUE (agent, person, key)
);
INSERT INTO sqlite_sequence SELECT 'memories_new', seq FROM sqlite_sequence WHERE name = 'memories';
INSERT INTO memories_new SELECT number, agent, '', key, text, updated_by, updated_at FROM memories;
DROP TABLE memories;
ALTER TABLE memories_new RENAME TO memories;

CREATE TRIGGER memories_added AFTER INSERT ON memories
BEGIN INSERT INTO memories_text (rowid, key, text) VALUES (new.number, new.key, new.text); END;
CREATE TRIGGER memories_deleted AFTER DELETE ON memories
BEGIN INSERT INTO memories_text (memories_text, rowid, key, text) VALUES ('delete', old.number, old.key, old.text); END;
