-- What the task and all below it had cost when its present attempt began. No budget counts this.
ALTER TABLE tasks ADD COLUMN earlier_spent INTEGER NOT NULL DEFAULT 0;
