-- Who has paused a schedule or a timed task. Any change of its status clears this.
ALTER TABLE tasks ADD COLUMN paused_by TEXT NOT NULL DEFAULT '';

-- What waits for a time: schedules, reminders, and tasks with an `at` that have not started.
CREATE INDEX tasks_schedules ON tasks (number)
    WHERE finished_at = 0 AND (kind = 'recurring' OR due_at > 0 OR paused_by != '');
