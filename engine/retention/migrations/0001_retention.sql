-- The stretches of time in which the service ran, and the wall clock kept step with the monotonic one.
CREATE TABLE uptime (
    number     INTEGER PRIMARY KEY,
    started_at INTEGER NOT NULL,
    ended_at   INTEGER NOT NULL -- so far, in the last row
);

-- An existing home's past is taken as its audit has it.
INSERT INTO uptime (started_at, ended_at)
SELECT min(first.at, last.at), last.at
FROM (SELECT at FROM audit ORDER BY id LIMIT 1) AS first, (SELECT at FROM audit ORDER BY id DESC LIMIT 1) AS last;
