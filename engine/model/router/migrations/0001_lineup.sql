-- The model that works for each agent, which a changed setting replaces only after a probe.
CREATE TABLE agent_models (
    agent         TEXT PRIMARY KEY,
    config        TEXT NOT NULL, -- JSON, without the key
    key_reference TEXT NOT NULL,
    key_digest    TEXT NOT NULL, -- tells whether the reference still gives this server's key
    refused       TEXT NOT NULL, -- the wanted model, if it has failed its probe
    cause         TEXT NOT NULL
) WITHOUT ROWID;

-- The dearest rate of each model in its server's catalogue, in dollars per million tokens.
CREATE TABLE model_prices (
    model      TEXT PRIMARY KEY,
    input      REAL NOT NULL,
    output     REAL NOT NULL,
    per_image  REAL NOT NULL, -- in dollars
    guessed    INTEGER NOT NULL,
    checked_at INTEGER NOT NULL
) WITHOUT ROWID;
