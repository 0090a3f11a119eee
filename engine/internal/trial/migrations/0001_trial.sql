CREATE TABLE trials (
    run    INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    agent  TEXT NOT NULL,
    digest TEXT NOT NULL, -- of the agent's files when it began
    checks TEXT NOT NULL, -- JSON
    report TEXT NOT NULL DEFAULT '' -- JSON: its lines, once it has ended
);
CREATE INDEX trials_by_agent ON trials (agent, run);
