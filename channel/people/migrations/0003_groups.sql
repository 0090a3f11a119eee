-- JSON: the names of the person's groups.
ALTER TABLE people ADD COLUMN groups TEXT NOT NULL DEFAULT 'null';
