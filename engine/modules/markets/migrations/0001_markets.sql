-- A provider's answers and refusals, as JSON. The key names the provider and the request.
CREATE TABLE market_answers (
    key         TEXT PRIMARY KEY,
    fetched_at  INTEGER NOT NULL,
    fresh_until INTEGER NOT NULL,
    answer      TEXT NOT NULL
);
CREATE INDEX market_answers_by_age ON market_answers (fetched_at);

-- The requests that count against a quota. The time is in the future while one waits for its turn.
CREATE TABLE market_requests (
    number  INTEGER PRIMARY KEY,
    account TEXT NOT NULL, -- a digest of the provider, its address and the key
    at      INTEGER NOT NULL
);
CREATE INDEX market_requests_by_time ON market_requests (at);

-- The transactions of each register. Numbers are decimal text. A removed entry stays, as the trail.
CREATE TABLE holdings (
    number     INTEGER PRIMARY KEY AUTOINCREMENT,
    agent      TEXT NOT NULL,
    person     TEXT NOT NULL, -- empty in the shared register
    -- The number of the entry whose place on its day a correction keeps, or else 0.
    place      INTEGER NOT NULL,
    date       TEXT NOT NULL,
    kind       TEXT NOT NULL,
    symbol     TEXT NOT NULL,
    quantity   TEXT NOT NULL,
    price      TEXT NOT NULL,
    amount     TEXT NOT NULL,
    fee        TEXT NOT NULL,
    currency   TEXT NOT NULL,
    ratio      TEXT NOT NULL,
    note       TEXT NOT NULL,
    replaces   INTEGER NOT NULL,
    added_by   TEXT NOT NULL,
    added_at   INTEGER NOT NULL,
    removed_by TEXT NOT NULL DEFAULT '',
    removed_at INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX holdings_by_register ON holdings (agent, person, symbol);
