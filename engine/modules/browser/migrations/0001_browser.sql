-- What can be known of a login without the vault's key. The vault has the rest, as the login "browser:b<number>".
CREATE TABLE browser_logins (
    number     INTEGER PRIMARY KEY AUTOINCREMENT,
    agent      TEXT NOT NULL,
    sites      TEXT NOT NULL,              -- a JSON list of origins
    person     TEXT NOT NULL,              -- who signed in; '' is the operator
    created_at INTEGER NOT NULL,
    used_at    INTEGER NOT NULL DEFAULT 0,
    expired_at INTEGER NOT NULL DEFAULT 0,
    stopped    TEXT NOT NULL DEFAULT ''    -- an address that its page was kept from posting to when it was found expired
);
