-- An attachment names a file that the relay has stored. Those from format 1 name none, and have their bytes in data.
ALTER TABLE attachments ADD COLUMN file TEXT NOT NULL DEFAULT '';
ALTER TABLE attachments ADD COLUMN size INTEGER NOT NULL DEFAULT 0;
