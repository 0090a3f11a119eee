-- The digest of the workspace files that a script could run when it was approved. A script from
-- before this column was approved with none shown, so it asks before it runs any.
ALTER TABLE scripts ADD COLUMN files_digest TEXT NOT NULL DEFAULT '';

-- Someone who approved it has since lost their role or account, so each run needs a person.
ALTER TABLE scripts ADD COLUMN void INTEGER NOT NULL DEFAULT 0;
CREATE INDEX scripts_by_proposal ON scripts (proposal);
