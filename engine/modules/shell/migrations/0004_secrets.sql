-- The names of the secrets with which a script was approved, sorted, as a JSON array.
ALTER TABLE scripts ADD COLUMN secrets TEXT NOT NULL DEFAULT '[]';
