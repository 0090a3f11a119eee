-- JSON: the journal of a runbook of steps, from the moment that it starts.
ALTER TABLE proposals ADD COLUMN steps TEXT NOT NULL DEFAULT 'null';
