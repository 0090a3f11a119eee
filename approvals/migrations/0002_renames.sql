-- Has a row only within the transaction that renames an agent. A call's digest covers its agent's id.
CREATE TABLE proposals_renaming (one INTEGER PRIMARY KEY CHECK (one = 1));

DROP TRIGGER proposals_are_frozen;
CREATE TRIGGER proposals_are_frozen BEFORE UPDATE OF tool, args, precondition ON proposals
BEGIN SELECT RAISE(ABORT, 'a proposed call is frozen'); END;
CREATE TRIGGER proposals_keep_their_agent BEFORE UPDATE OF agent, digest ON proposals
WHEN NOT EXISTS (SELECT 1 FROM proposals_renaming)
BEGIN SELECT RAISE(ABORT, 'a proposed call is frozen'); END;
