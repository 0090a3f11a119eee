-- In billionths of a dollar, by the day of the instance's time zone.
CREATE TABLE spend (
    day   TEXT NOT NULL,
    agent TEXT NOT NULL,
    nano  INTEGER NOT NULL,
    PRIMARY KEY (day, agent)
) WITHOUT ROWID;

-- The worst case of each model call that is under way.
CREATE TABLE reservations (
    run   TEXT PRIMARY KEY,
    agent TEXT NOT NULL,
    task  TEXT NOT NULL,
    day   TEXT NOT NULL,
    nano  INTEGER NOT NULL
) WITHOUT ROWID;

-- What has happened to one limit on one day. The agent is empty for the instance's.
CREATE TABLE budget_days (
    day    TEXT NOT NULL,
    agent  TEXT NOT NULL,
    raised INTEGER NOT NULL DEFAULT 0,
    warned INTEGER NOT NULL DEFAULT 0,
    asked  INTEGER NOT NULL DEFAULT 0, -- the limit at which approvers were last asked to raise it
    PRIMARY KEY (day, agent)
) WITHOUT ROWID;
