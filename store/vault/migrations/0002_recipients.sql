-- Public keys to which the master key is sealed whenever it changes. They may be older than the vault.
CREATE TABLE vault_recipients (
    purpose    TEXT PRIMARY KEY, -- 'recovery' or 'service'
    recipient  TEXT NOT NULL,
    sealed     BLOB,
    created_at INTEGER NOT NULL
) WITHOUT ROWID;
