-- The account through which a person approved, if they did so in chat. Their word counts only while it is theirs.
ALTER TABLE votes ADD COLUMN account TEXT NOT NULL DEFAULT '';
ALTER TABLE grants ADD COLUMN channel TEXT NOT NULL DEFAULT '';
ALTER TABLE grants ADD COLUMN account TEXT NOT NULL DEFAULT '';

-- The grant comes from a call in someone's direct chat, which its scope may quote.
ALTER TABLE grants ADD COLUMN private INTEGER NOT NULL DEFAULT 0;

-- Format 1 has the channel of a grant only in the audit, and does not say where its call came from.
UPDATE grants SET private = 1,
    channel = coalesce((SELECT channel FROM audit WHERE subject = grants.id AND action = 'grant.created' ORDER BY id DESC), '');
UPDATE grants SET account = coalesce((SELECT account FROM accounts WHERE person = granted_by AND channel = grants.channel), '');
UPDATE votes SET account = coalesce((SELECT account FROM accounts WHERE person = votes.person AND channel = votes.channel), '');

-- Who has looked into a failed or unknown outcome, and what they found.
ALTER TABLE proposals ADD COLUMN dismissed TEXT NOT NULL DEFAULT '';

CREATE INDEX proposals_by_run ON proposals (run) WHERE run != '';
