-- An answer that was written without this input is not posted.
ALTER TABLE inputs ADD COLUMN supersedes INTEGER NOT NULL DEFAULT 0;
-- A person wrote it in a thread, which the run reads first.
ALTER TABLE inputs ADD COLUMN in_thread INTEGER NOT NULL DEFAULT 0;

-- The post that the agent was last told of and can ask to read, as JSON, or empty.
ALTER TABLE conversations ADD COLUMN named_report TEXT NOT NULL DEFAULT '';

-- The chat's messages, and the states of work, that a conversation has been shown as context.
CREATE TABLE context_shown (
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    item         TEXT NOT NULL,
    PRIMARY KEY (conversation, item)
) WITHOUT ROWID;
