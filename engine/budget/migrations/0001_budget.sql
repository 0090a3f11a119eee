-- In billionths of a dollar, by the day of the instance's time zone.
CREATE TABLE spend (
    day   TEXT NOT NULL,
    agent TEXT NOT NULL,
    nano  INTEGER NOT NULL,
    PRIMARY KEY (day, agent)
) WITHOUT ROWID;
