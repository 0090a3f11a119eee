-- What a conversation has loaded: a toolset, a tool, or "skill:" and a skill's name.
CREATE TABLE loaded (
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    name         TEXT NOT NULL,
    run          INTEGER NOT NULL,
    limits       TEXT NOT NULL, -- JSON: a skill's, as they were when it was loaded
    PRIMARY KEY (conversation, name)
) WITHOUT ROWID;
