-- The messages of listed people, without their text. They show whether an edit has changed
-- anything, and whether a message follows hard on another.
CREATE TABLE said (
    channel     TEXT NOT NULL,
    chat        TEXT NOT NULL,
    account     TEXT NOT NULL,
    sent_at     INTEGER NOT NULL,
    message     TEXT NOT NULL,
    thread      TEXT NOT NULL,
    digest      BLOB NOT NULL,
    addressed   INTEGER NOT NULL,
    received_at INTEGER NOT NULL,
    PRIMARY KEY (channel, chat, account, sent_at, message)
) WITHOUT ROWID;

-- The first pieces of a request, which wait a moment for the rest.
CREATE TABLE pieces (
    channel TEXT NOT NULL,
    account TEXT NOT NULL,
    chat    TEXT NOT NULL,
    thread  TEXT NOT NULL,
    event   TEXT NOT NULL, -- JSON, joined so far
    due_at  INTEGER NOT NULL,
    PRIMARY KEY (channel, account, chat, thread)
);

-- Each message that a delivery has posted, so that a reply to it can be traced.
CREATE TABLE posts (
    delivery INTEGER NOT NULL REFERENCES outbox ON DELETE CASCADE,
    ref_chat TEXT NOT NULL,
    ref_id   TEXT NOT NULL,
    PRIMARY KEY (delivery, ref_chat, ref_id)
) WITHOUT ROWID;
CREATE INDEX posts_by_ref ON posts (ref_id);
INSERT INTO posts SELECT id, ref_chat, ref_id FROM outbox WHERE state = 'delivered' AND kind != 'edit';

CREATE TABLE statuses (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    key        TEXT NOT NULL,
    subject    TEXT NOT NULL,
    channel    TEXT NOT NULL,
    chat       TEXT NOT NULL,
    direct     INTEGER NOT NULL,
    thread     TEXT NOT NULL,
    person     TEXT NOT NULL,
    text       TEXT NOT NULL,
    actions    TEXT NOT NULL,
    version    INTEGER NOT NULL DEFAULT 1,
    shown      INTEGER NOT NULL DEFAULT 0, -- the version that the message shows
    state      TEXT NOT NULL DEFAULT 'unsent',
    ended      INTEGER NOT NULL DEFAULT 0,
    ref_chat   TEXT NOT NULL DEFAULT '',
    ref_id     TEXT NOT NULL DEFAULT '',
    not_before INTEGER NOT NULL DEFAULT 0,
    updated_at INTEGER NOT NULL
);
CREATE UNIQUE INDEX statuses_open ON statuses (subject) WHERE NOT ended;
CREATE INDEX statuses_live ON statuses (channel) WHERE state != 'gone';
CREATE INDEX statuses_by_ref ON statuses (ref_id);

CREATE INDEX outbox_reports ON outbox (ref_chat, finished_at) WHERE kind = 'answer' AND work != '' AND state = 'delivered';
