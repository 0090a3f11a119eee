CREATE TABLE conversations (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    agent     TEXT NOT NULL,
    person    TEXT NOT NULL,
    channel   TEXT NOT NULL,
    chat      TEXT NOT NULL,
    direct    INTEGER NOT NULL,
    thread    TEXT NOT NULL,
    scope     TEXT NOT NULL,             -- empty for a chat, else the task that it serves
    session   TEXT NOT NULL,             -- opaque; lets a gateway keep to one provider
    first_run INTEGER NOT NULL DEFAULT 0, -- earlier runs are no longer sent to the model
    hidden    INTEGER NOT NULL DEFAULT 0, -- nor are that many messages of first_run itself
    summary   TEXT NOT NULL DEFAULT '',   -- it is sent in their place
    closed    INTEGER NOT NULL DEFAULT 0,
    active_at INTEGER NOT NULL DEFAULT 1  -- its last input; 0 once it has expired
);
CREATE INDEX conversations_by_age ON conversations (active_at);
CREATE UNIQUE INDEX conversations_open ON conversations (person, channel, chat, thread, scope, agent) WHERE NOT closed;
CREATE INDEX conversations_by_place ON conversations (person, channel, chat, thread);

CREATE TABLE chat_agents (
    person  TEXT NOT NULL,
    channel TEXT NOT NULL,
    chat    TEXT NOT NULL,
    thread  TEXT NOT NULL,
    agent   TEXT NOT NULL,
    PRIMARY KEY (person, channel, chat, thread)
) WITHOUT ROWID;

-- An input waits here until a run has made a message of it.
CREATE TABLE inputs (
    id           INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    agent        TEXT NOT NULL,
    task         TEXT NOT NULL,
    parent_run   TEXT NOT NULL,
    text         TEXT NOT NULL,
    occasion     TEXT NOT NULL,
    files        TEXT NOT NULL,
    images       TEXT NOT NULL DEFAULT 'null',
    created_at   INTEGER NOT NULL,
    source       TEXT NOT NULL,    -- of foreign text in it
    passive      INTEGER NOT NULL, -- starts no run, and goes along with the next
    run          INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX inputs_by_conversation ON inputs (conversation, id);
CREATE INDEX inputs_active ON inputs (conversation, id) WHERE NOT passive;
CREATE INDEX inputs_by_parent ON inputs (parent_run) WHERE parent_run != '';
CREATE INDEX inputs_by_task ON inputs (task) WHERE task != '';

CREATE TABLE runs (
    number            INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation      INTEGER NOT NULL,
    agent             TEXT NOT NULL,
    task              TEXT NOT NULL,
    occasion          TEXT NOT NULL,
    parent            TEXT NOT NULL,
    root              TEXT NOT NULL, -- empty in a run that is its own root
    state             TEXT NOT NULL,
    cause             TEXT NOT NULL DEFAULT '',
    stop              TEXT NOT NULL DEFAULT '', -- why it has been told to stop
    parked_until      INTEGER NOT NULL DEFAULT 0, -- it waits for the budget
    parked_at_limit   INTEGER NOT NULL DEFAULT 0, -- and not only for calls under way
    told_of_limit     INTEGER NOT NULL DEFAULT 0,
    resumes           INTEGER NOT NULL DEFAULT 0, -- since its last step
    steps             INTEGER NOT NULL DEFAULT 0,
    prompt_tokens     INTEGER NOT NULL DEFAULT 0,
    completion_tokens INTEGER NOT NULL DEFAULT 0,
    cached_tokens     INTEGER NOT NULL DEFAULT 0,
    cost_nano         INTEGER NOT NULL DEFAULT 0,
    fees_nano         INTEGER NOT NULL DEFAULT 0, -- what its tools cost, on top of cost_nano
    cost_known        INTEGER NOT NULL DEFAULT 1,
    elapsed_ms        INTEGER NOT NULL DEFAULT 0,
    started_at        INTEGER NOT NULL,
    ended_at          INTEGER NOT NULL DEFAULT 0
);
CREATE UNIQUE INDEX runs_one_at_a_time ON runs (conversation) WHERE state = 'running';
CREATE INDEX runs_parked ON runs (number) WHERE state = 'running' AND parked_until > 1;
CREATE INDEX runs_by_conversation ON runs (conversation);
CREATE INDEX runs_by_end ON runs (ended_at) WHERE ended_at > 0;
CREATE INDEX runs_by_root ON runs (root) WHERE root != '';
CREATE INDEX runs_by_agent ON runs (agent, started_at);
CREATE INDEX runs_by_task ON runs (task) WHERE task != '';

CREATE TABLE messages (
    id           INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    run          INTEGER NOT NULL,
    role         TEXT NOT NULL,
    body         TEXT NOT NULL,
    created_at   INTEGER NOT NULL
);
CREATE INDEX messages_in_order ON messages (conversation, run);

-- The bytes of the images that messages and inputs refer to.
CREATE TABLE images (
    number       INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    id           TEXT NOT NULL,
    data         BLOB NOT NULL,
    UNIQUE (conversation, id)
);

CREATE TABLE calls (
    run      INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    position INTEGER NOT NULL,
    tool     TEXT NOT NULL,
    summary  TEXT NOT NULL,
    state    TEXT NOT NULL,
    proposal TEXT NOT NULL,
    acts     INTEGER NOT NULL,
    PRIMARY KEY (run, position)
) WITHOUT ROWID;
CREATE INDEX calls_by_proposal ON calls (proposal) WHERE proposal != '';

-- Calls that were rejected or are unknown, which no run with the same root may simply repeat.
CREATE TABLE closed_calls (
    root   TEXT NOT NULL,
    digest BLOB NOT NULL,
    state  TEXT NOT NULL,
    PRIMARY KEY (root, digest)
) WITHOUT ROWID;

-- Files that go out with the conversation's next answer.
CREATE TABLE attachments (
    id           INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    name         TEXT NOT NULL,
    data         BLOB NOT NULL
);
CREATE INDEX attachments_by_conversation ON attachments (conversation);

CREATE TABLE pauses (
    agent TEXT PRIMARY KEY -- empty for all
) WITHOUT ROWID;
