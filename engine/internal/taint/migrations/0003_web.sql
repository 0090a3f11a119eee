-- A person has allowed the job to go on searching and following links, although it has read private material.
ALTER TABLE taint_fetches ADD COLUMN allowed INTEGER NOT NULL DEFAULT 0;
