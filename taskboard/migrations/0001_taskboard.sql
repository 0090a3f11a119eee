CREATE TABLE tasks (
    number        INTEGER PRIMARY KEY AUTOINCREMENT,
    id            TEXT NOT NULL UNIQUE,
    kind          TEXT NOT NULL,
    assignee      TEXT NOT NULL,
    status        TEXT NOT NULL,
    spec          TEXT NOT NULL,              -- JSON: what is to be done
    origin        TEXT NOT NULL,              -- JSON: who asked, and who waits for the result
    parent        TEXT NOT NULL,
    root          TEXT NOT NULL,
    root_run      TEXT NOT NULL,              -- the run that began the work which made this task
    proposal      TEXT NOT NULL,
    lane          TEXT NOT NULL,              -- equal for tasks that share a conversation
    due_at        INTEGER NOT NULL DEFAULT 0, -- 0 once its time has come
    scheduled_for INTEGER NOT NULL DEFAULT 0,
    rank          INTEGER NOT NULL DEFAULT 0, -- when it became ready, less its priority's head start
    late          INTEGER NOT NULL DEFAULT 0,
    failures      INTEGER NOT NULL DEFAULT 0, -- of a recurring task's runs, in a row
    budget        INTEGER NOT NULL,
    spent         INTEGER NOT NULL DEFAULT 0, -- by it and all below it
    result        TEXT NOT NULL DEFAULT '',
    claim         TEXT NOT NULL DEFAULT '',
    lease_until   INTEGER NOT NULL DEFAULT 0,
    quiet_since   INTEGER NOT NULL,           -- its last progress or nudge
    snoozed_until INTEGER NOT NULL DEFAULT 0,
    nudges        INTEGER NOT NULL DEFAULT 0, -- since its status last changed
    woken         INTEGER NOT NULL DEFAULT 0, -- a nudge has woken its agent
    created_at    INTEGER NOT NULL,
    updated_at    INTEGER NOT NULL,
    finished_at   INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX tasks_ready ON tasks (kind, assignee, rank, number, lane) WHERE status = 'todo' AND due_at = 0;
CREATE INDEX tasks_timed ON tasks (due_at) WHERE status = 'todo' AND due_at > 0;
CREATE INDEX tasks_open ON tasks (number) WHERE finished_at = 0;
CREATE INDEX tasks_by_status ON tasks (status, number);
CREATE INDEX tasks_by_finish ON tasks (finished_at) WHERE finished_at > 0;
CREATE INDEX tasks_by_parent ON tasks (parent) WHERE parent != '';
CREATE INDEX tasks_open_by_parent ON tasks (parent) WHERE parent != '' AND finished_at = 0;
CREATE INDEX tasks_open_by_root ON tasks (root) WHERE finished_at = 0;
CREATE INDEX tasks_by_root_run ON tasks (root_run) WHERE root_run != '';
CREATE INDEX tasks_by_agents ON tasks (created_at) WHERE root_run != '';
CREATE INDEX tasks_claimed ON tasks (lease_until) WHERE claim != '';
CREATE INDEX tasks_quiet ON tasks (status, kind = 'person', quiet_since) WHERE finished_at = 0 AND nudges < 4;
CREATE INDEX tasks_for_people ON tasks (lane) WHERE kind = 'person' AND finished_at = 0;
CREATE INDEX tasks_by_asking_run ON tasks (origin ->> '$.asked_by.run') WHERE origin ->> '$.asked_by.run' IS NOT NULL;
CREATE INDEX tasks_by_asker ON tasks (origin ->> '$.asked_by.conversation') WHERE origin ->> '$.asked_by.conversation' IS NOT NULL;
CREATE INDEX tasks_problems ON tasks (number) WHERE origin ->> 'problem';
CREATE UNIQUE INDEX tasks_one_follow_up ON tasks (proposal) WHERE proposal != '';

-- Each new task is checked against the limit on open ones, which must not mean counting them.
CREATE TABLE task_totals (open INTEGER NOT NULL);
INSERT INTO task_totals VALUES (0);
CREATE TRIGGER task_added AFTER INSERT ON tasks WHEN new.finished_at = 0
BEGIN UPDATE task_totals SET open = open + 1; END;
CREATE TRIGGER task_ended_or_reopened AFTER UPDATE OF finished_at ON tasks WHEN (old.finished_at = 0) != (new.finished_at = 0)
BEGIN UPDATE task_totals SET open = open + iif(new.finished_at = 0, 1, -1); END;
CREATE TRIGGER task_deleted AFTER DELETE ON tasks WHEN old.finished_at = 0
BEGIN UPDATE task_totals SET open = open - 1; END;

-- What a task in progress waits for: proposals, and tasks that its agent made.
CREATE TABLE task_waits (
    task    TEXT NOT NULL REFERENCES tasks (id) ON DELETE CASCADE,
    subject TEXT NOT NULL,
    PRIMARY KEY (task, subject)
) WITHOUT ROWID;

CREATE TABLE task_blockers (
    task    TEXT NOT NULL REFERENCES tasks (id) ON DELETE CASCADE,
    blocker TEXT NOT NULL,
    PRIMARY KEY (task, blocker)
) WITHOUT ROWID;
CREATE INDEX task_blockers_reversed ON task_blockers (blocker);

CREATE TABLE task_comments (
    id     INTEGER PRIMARY KEY,
    task   TEXT NOT NULL REFERENCES tasks (id) ON DELETE CASCADE,
    at     INTEGER NOT NULL,
    author TEXT NOT NULL,
    text   TEXT NOT NULL
);
CREATE INDEX task_comments_by_task ON task_comments (task);

-- What was last seen of each file in tasks/.
CREATE TABLE task_files (
    id          TEXT PRIMARY KEY,
    spec        TEXT NOT NULL,   -- its last good definition
    problem     TEXT NOT NULL,   -- as it was reported; empty while the file is right
    removed     INTEGER NOT NULL,
    was_removed INTEGER NOT NULL -- since its last good definition
) WITHOUT ROWID;

CREATE TABLE agent_messages (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    at        INTEGER NOT NULL,
    sender    TEXT NOT NULL,
    recipient TEXT NOT NULL,
    task      TEXT NOT NULL,
    text      TEXT NOT NULL
);
CREATE INDEX agent_messages_by_age ON agent_messages (at);
CREATE INDEX agent_messages_by_task ON agent_messages (task);
CREATE VIRTUAL TABLE agent_messages_text USING fts5 (text, content = agent_messages, content_rowid = id);
-- Else the words of a deleted message would stay in the index until it is next merged.
INSERT INTO agent_messages_text (agent_messages_text, rank) VALUES ('secure-delete', 1);
CREATE TRIGGER agent_messages_added AFTER INSERT ON agent_messages
BEGIN INSERT INTO agent_messages_text (rowid, text) VALUES (new.id, new.text); END;
CREATE TRIGGER agent_messages_deleted AFTER DELETE ON agent_messages
BEGIN INSERT INTO agent_messages_text (agent_messages_text, rowid, text) VALUES ('delete', old.id, old.text); END;
