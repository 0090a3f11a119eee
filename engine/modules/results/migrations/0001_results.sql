-- What runs have registered with result_add.
CREATE TABLE results (
    number    INTEGER PRIMARY KEY AUTOINCREMENT,
    agent     TEXT NOT NULL,
    owner     TEXT NOT NULL, -- the person from whose direct chat it comes, or '' if it is shared
    run       TEXT NOT NULL,
    type      TEXT NOT NULL,
    title     TEXT NOT NULL,
    reference TEXT NOT NULL,
    source    TEXT NOT NULL, -- of the foreign text that the run had read
    at        INTEGER NOT NULL,
    UNIQUE (run, type, title)
);
CREATE INDEX results_by_agent ON results (agent, at);
CREATE INDEX results_by_age ON results (at);

-- What only_new has handed back, and copies of that at other addresses.
CREATE TABLE reported_items (
    number      INTEGER PRIMARY KEY AUTOINCREMENT,
    agent       TEXT NOT NULL,
    -- Its readers: one person, or a room, or with both empty the operators. Beside a person, room sets apart what others have had sent to them.
    person      TEXT NOT NULL,
    room        TEXT NOT NULL,
    url         TEXT NOT NULL,
    title       TEXT NOT NULL,
    -- Digests, by which like items are found.
    address_key TEXT NOT NULL,
    title_key   TEXT NOT NULL,
    whole_key   TEXT NOT NULL,
    copy_of     INTEGER NOT NULL, -- the item for whose title it was left out, and whose fate it shares, or 0
    -- Who was given it: a task, or '' in a chat, and the first run of the chain that led there.
    task        TEXT NOT NULL,
    run         TEXT NOT NULL,
    given_at    INTEGER NOT NULL,
    seen_at     INTEGER NOT NULL, -- when it was last passed
    reported    INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX reported_items_by_address ON reported_items (agent, address_key) WHERE address_key != '';
CREATE INDEX reported_items_by_title ON reported_items (agent, title_key) WHERE title_key != '';
CREATE INDEX reported_items_by_whole ON reported_items (agent, whole_key);
CREATE INDEX reported_items_by_age ON reported_items (seen_at);
CREATE INDEX reported_items_waiting ON reported_items (task, run, given_at) WHERE NOT reported;

CREATE TABLE claims (
    number      INTEGER PRIMARY KEY AUTOINCREMENT,
    agent       TEXT NOT NULL,
    run         TEXT NOT NULL,
    requester   TEXT NOT NULL,
    owner       TEXT NOT NULL, -- as in results
    report_to   TEXT NOT NULL, -- JSON
    source      TEXT NOT NULL, -- as in results
    made_at     INTEGER NOT NULL,

    subject     TEXT NOT NULL,
    statement   TEXT NOT NULL,
    confidence  REAL NOT NULL CHECK (confidence BETWEEN 0 AND 1),
    due_at      INTEGER NOT NULL,
    price       TEXT NOT NULL, -- JSON: the rule by which a closing price decides it, or null

    check_at    INTEGER NOT NULL, -- when to try to resolve it, or 0 once a person has been asked or it is resolved
    trouble     TEXT NOT NULL DEFAULT '', -- why its price is missing
    question    TEXT NOT NULL DEFAULT '', -- the task whose answer it waits for
    outcome     TEXT NOT NULL DEFAULT '' CHECK (outcome IN ('', 'true', 'false', 'void')),
    evidence    TEXT NOT NULL DEFAULT '',
    resolved_at INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX claims_by_agent ON claims (agent);
CREATE INDEX claims_open ON claims (agent) WHERE outcome = '';
CREATE INDEX claims_due ON claims (check_at) WHERE check_at > 0;
CREATE INDEX claims_asked ON claims (question) WHERE question != '';

CREATE TRIGGER claims_frozen BEFORE UPDATE OF subject, statement, confidence, due_at, price, made_at ON claims
BEGIN SELECT RAISE(ABORT, 'a claim cannot be changed'); END;
CREATE TRIGGER claims_kept BEFORE DELETE ON claims
BEGIN SELECT RAISE(ABORT, 'a claim cannot be deleted'); END;
