-- One row for each webhook that has taken a delivery.
CREATE TABLE webhook_totals (
    webhook    TEXT PRIMARY KEY,
    deliveries INTEGER NOT NULL DEFAULT 0,
    last_at    INTEGER NOT NULL DEFAULT 0,
    queued     INTEGER NOT NULL DEFAULT 0 -- its rows in webhook_queue, which each delivery must know without counting
) WITHOUT ROWID;

-- What the deliveries with one key are about, such as an alert from its start to its end.
CREATE TABLE webhook_events (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    webhook    TEXT NOT NULL,
    key        TEXT NOT NULL,                                -- a digest
    parts      TEXT NOT NULL,                                -- JSON: digests of what the latest delivery held
    task       TEXT REFERENCES tasks (id) ON DELETE CASCADE, -- NULL until it has one
    gathered   INTEGER NOT NULL DEFAULT 0,                   -- it shares its task with the rest of a storm
    updates    INTEGER NOT NULL DEFAULT 0,                   -- how often its agent has been given news
    first_at   INTEGER NOT NULL,
    last_at    INTEGER NOT NULL,
    started_at INTEGER NOT NULL DEFAULT 0,
    told_at    INTEGER NOT NULL DEFAULT 0,                   -- when its agent or people last heard of it
    closed     INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX webhook_events_open ON webhook_events (webhook, key) WHERE NOT closed;
CREATE INDEX webhook_events_by_task ON webhook_events (task, closed);
CREATE INDEX webhook_events_by_start ON webhook_events (webhook, gathered, started_at);

-- Deliveries that have been acknowledged, and that no task has been given yet.
CREATE TABLE webhook_queue (
    id       INTEGER PRIMARY KEY,
    webhook  TEXT NOT NULL,
    event    INTEGER NOT NULL REFERENCES webhook_events (id) ON DELETE CASCADE,
    news     INTEGER NOT NULL, -- its event has a task already
    due_at   INTEGER NOT NULL,
    delivery TEXT NOT NULL     -- JSON
);
CREATE INDEX webhook_queue_by_due ON webhook_queue (webhook, news, due_at);
CREATE INDEX webhook_queue_by_event ON webhook_queue (event);
CREATE TRIGGER webhook_queued AFTER INSERT ON webhook_queue
BEGIN UPDATE webhook_totals SET queued = queued + 1 WHERE webhook = new.webhook; END;
CREATE TRIGGER webhook_dequeued AFTER DELETE ON webhook_queue
BEGIN UPDATE webhook_totals SET queued = queued - 1 WHERE webhook = old.webhook; END;

-- Digests of the senders' ids of recent deliveries, by which a retry is known.
CREATE TABLE webhook_receipts (
    webhook TEXT NOT NULL,
    id      TEXT NOT NULL,
    at      INTEGER NOT NULL,
    PRIMARY KEY (webhook, id)
) WITHOUT ROWID;
CREATE INDEX webhook_receipts_by_age ON webhook_receipts (at);

-- What people have been told is wrong. An empty webhook stands for the listener.
CREATE TABLE webhook_troubles (
    webhook TEXT NOT NULL,
    code    TEXT NOT NULL,
    cause   TEXT NOT NULL,
    remedy  TEXT NOT NULL,
    since   INTEGER NOT NULL,
    last_at INTEGER NOT NULL,
    PRIMARY KEY (webhook, code)
) WITHOUT ROWID;

CREATE TABLE webhook_listener (
    one     INTEGER PRIMARY KEY CHECK (one = 1),
    address TEXT NOT NULL
);
