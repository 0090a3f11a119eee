-- At most one row: when the home was last restored. What was said before is not acted on.
CREATE TABLE inbox_horizon (
    one INTEGER PRIMARY KEY CHECK (one = 1),
    at  INTEGER NOT NULL
);
