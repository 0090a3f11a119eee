-- Every account that is or was listed, and whose it was. The person is NULL once they have been
-- removed, so that a namesake has no claim to what was meant for them.
CREATE TABLE known_accounts (
    channel TEXT NOT NULL,
    account TEXT NOT NULL,
    person  TEXT REFERENCES people ON DELETE SET NULL,
    UNIQUE (channel, account, person)
);
CREATE INDEX known_accounts_by_person ON known_accounts (person);

INSERT INTO known_accounts SELECT channel, account, person FROM accounts;
