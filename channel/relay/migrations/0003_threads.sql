-- The piece of work that a message is about. In a room, its messages share a thread.
ALTER TABLE outbox ADD COLUMN work TEXT NOT NULL DEFAULT '';
ALTER TABLE cards ADD COLUMN work TEXT NOT NULL DEFAULT '';
CREATE INDEX outbox_pending_by_work ON outbox (work, channel, chat, id) WHERE state = 'pending' AND work != '';

CREATE TABLE threads (
    work      TEXT NOT NULL,
    channel   TEXT NOT NULL,
    chat      TEXT NOT NULL,    -- as it was addressed; a room can have a name and an id
    root_chat TEXT NOT NULL,
    root_id   TEXT NOT NULL,
    opened    INTEGER NOT NULL, -- the root is the work's own first message
    used_at   INTEGER NOT NULL,
    PRIMARY KEY (work, channel, chat)
) WITHOUT ROWID;
CREATE INDEX threads_by_root ON threads (root_id) WHERE opened;
CREATE INDEX threads_by_age ON threads (used_at);
