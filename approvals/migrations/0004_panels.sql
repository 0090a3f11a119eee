-- JSON: further lists of who may decide, each of which must admit a person too.
ALTER TABLE proposals ADD COLUMN also_approvers TEXT NOT NULL DEFAULT 'null';
ALTER TABLE proposals ADD COLUMN not_requester INTEGER NOT NULL DEFAULT 0;
-- JSON: who has asked for the call, beside its requester.
ALTER TABLE proposals ADD COLUMN also_asked TEXT NOT NULL DEFAULT 'null';
