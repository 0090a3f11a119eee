-- An agent that goes on while all work is paused.
ALTER TABLE pauses ADD COLUMN resumed INTEGER NOT NULL DEFAULT 0;

-- The first private material that the conversation has read, in words, or empty. Format 1 did
-- not keep track, so its conversations count as having read some.
ALTER TABLE conversations ADD COLUMN private_material TEXT NOT NULL DEFAULT '';
UPDATE conversations SET private_material = 'what it read before the upgrade' WHERE active_at > 0;

-- The actor whose comment or answer an input brings.
ALTER TABLE inputs ADD COLUMN author TEXT NOT NULL DEFAULT '';

-- Who has looked into a call's unknown outcome, and what they found.
ALTER TABLE calls ADD COLUMN dismissed TEXT NOT NULL DEFAULT '';
CREATE INDEX calls_unchecked ON calls (run) WHERE state = 'unknown' AND dismissed = '';

-- The whole output of a call that failed, or of which only the start and the end were shown.
CREATE TABLE outputs (
    id      INTEGER PRIMARY KEY,
    subject TEXT NOT NULL, -- its proposal, or else its run
    summary TEXT NOT NULL,
    text    TEXT NOT NULL
);
CREATE INDEX outputs_by_subject ON outputs (subject);
