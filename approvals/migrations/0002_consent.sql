-- The account through which a person approved, if they did so in chat. Their word counts only while it is theirs.
ALTER TABLE votes ADD COLUMN account TEXT NOT NULL DEFAULT '';
ALTER TABLE grants ADD COLUMN channel TEXT NOT NULL DEFAULT '';
ALTER TABLE grants ADD COLUMN account TEXT NOT NULL DEFAULT '';

-- The grant comes from a call in someone's direct chat, which its scope may quote.
ALTER TABLE grants ADD COLUMN private INTEGER NOT NULL DEFAULT 0;

-- Who has looked into a failed or unknown outcome, and what they found.
ALTER TABLE proposals ADD COLUMN dismissed TEXT NOT NULL DEFAULT '';

CREATE INDEX proposals_by_run ON proposals (run) WHERE run != '';
