CREATE TABLE memories (
    -- Every save takes a new one, so it orders the entries by their last change.
    number     INTEGER PRIMARY KEY AUTOINCREMENT,
    agent      TEXT NOT NULL,
    key        TEXT NOT NULL,
    text       TEXT NOT NULL,
    updated_by TEXT NOT NULL,
    updated_at INTEGER NOT NULL,
    UNIQUE (agent, key)
);

CREATE VIRTUAL TABLE memories_text USING fts5 (
    key, text, content = memories, content_rowid = number, tokenize = 'porter unicode61 remove_diacritics 2'
);
CREATE TRIGGER memories_added AFTER INSERT ON memories
BEGIN INSERT INTO memories_text (rowid, key, text) VALUES (new.number, new.key, new.text); END;
CREATE TRIGGER memories_deleted AFTER DELETE ON memories
BEGIN INSERT INTO memories_text (memories_text, rowid, key, text) VALUES ('delete', old.number, old.key, old.text); END;
