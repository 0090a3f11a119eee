-- At most one row: the settings that the service last took, without any credential.
CREATE TABLE settings_in_force (
    one     INTEGER PRIMARY KEY CHECK (one = 1),
    outline TEXT NOT NULL,
    refused TEXT NOT NULL, -- the fingerprint of the files, if it has refused them since
    cause   TEXT NOT NULL
);
