CREATE TABLE tasks (
    number      INTEGER PRIMARY KEY AUTOINCREMENT,
    id          TEXT NOT NULL UNIQUE,
    kind        TEXT NOT NULL,
    title       TEXT NOT NULL,
    text        TEXT NOT NULL,
    files       TEXT NOT NULL,
    assignee    TEXT NOT NULL,
    status      TEXT NOT NULL,
    requester   TEXT NOT NULL,
    report_to   TEXT NOT NULL,
    parent      TEXT NOT NULL,
    root        TEXT NOT NULL,
    proposal    TEXT NOT NULL,
    result      TEXT NOT NULL DEFAULT '',
    claim       TEXT NOT NULL DEFAULT '',
    lease_until INTEGER NOT NULL DEFAULT 0,
    created_at  INTEGER NOT NULL,
    updated_at  INTEGER NOT NULL,
    finished_at INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX tasks_ready ON tasks (kind, assignee, number) WHERE status = 'todo';
CREATE INDEX tasks_by_finish ON tasks (finished_at);
CREATE INDEX tasks_by_parent ON tasks (parent) WHERE parent != '';
CREATE INDEX tasks_claimed ON tasks (lease_until) WHERE claim != '';
CREATE UNIQUE INDEX tasks_one_follow_up ON tasks (proposal) WHERE proposal != '';

CREATE TABLE task_waits (
    task    TEXT NOT NULL REFERENCES tasks (id) ON DELETE CASCADE,
    subject TEXT NOT NULL,
    PRIMARY KEY (task, subject)
) WITHOUT ROWID;
