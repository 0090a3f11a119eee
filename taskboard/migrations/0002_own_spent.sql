-- What the task's own runs have cost, without the tasks below it. The default budget limits this.
ALTER TABLE tasks ADD COLUMN own_spent INTEGER NOT NULL DEFAULT 0;
