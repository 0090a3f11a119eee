-- An agent's newest rejected calls, and its newest that were let through.
CREATE INDEX proposals_decided ON proposals (agent, state = 'rejected', created_at) WHERE state NOT IN ('pending', 'expired', 'withdrawn');
