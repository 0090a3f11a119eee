-- The hosts with which a script was approved, with commas between. A script that has a network
-- and no hosts was approved with all of it.
ALTER TABLE scripts ADD COLUMN hosts TEXT NOT NULL DEFAULT '';
