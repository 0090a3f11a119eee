-- The picture that goes before each card about a subject. Its bytes come last, so the rest is read without them.
CREATE TABLE card_pictures (
    subject TEXT PRIMARY KEY,
    type    TEXT NOT NULL,
    width   INTEGER NOT NULL,
    height  INTEGER NOT NULL,
    data    BLOB NOT NULL
);

-- What became of the picture before this copy: sent, missed, or empty if it has not had its turn.
ALTER TABLE card_copies ADD COLUMN picture TEXT NOT NULL DEFAULT '';
