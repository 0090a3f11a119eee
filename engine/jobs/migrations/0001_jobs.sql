-- The job of each task, run and proposal. It is settled when the part is made, so a job stays
-- whole when retention deletes its beginning.
CREATE TABLE job_parts (
    number  INTEGER PRIMARY KEY,
    id      TEXT NOT NULL UNIQUE,
    job     TEXT NOT NULL,              -- the id of the job's first part
    changes INTEGER NOT NULL DEFAULT 1,
    indexed INTEGER NOT NULL DEFAULT 0  -- how many of those the tables below reflect
);
CREATE INDEX job_parts_by_job ON job_parts (job);
CREATE INDEX job_parts_changed ON job_parts (number) WHERE changes != indexed;

-- These name the part that has led to each part. One without such a cause begins a job.
CREATE VIEW task_causes AS SELECT number, id, created_at, CASE
    WHEN proposal != '' THEN proposal
    WHEN NOT json_valid(origin) THEN parent
    WHEN origin ->> '$.assessed.proposal' IS NOT NULL THEN origin ->> '$.assessed.proposal'
    WHEN origin ->> 'scheduled' AND origin ->> 'part' IS NULL THEN ''
    WHEN parent != '' THEN parent
    ELSE root_run END AS cause FROM tasks;
CREATE VIEW run_causes AS SELECT number, 'r' || number AS id, started_at, iif(task != '', task, root) AS cause FROM runs;
CREATE VIEW proposal_causes AS SELECT number, id, created_at, iif(task != '', task, run) AS cause FROM proposals;

CREATE TEMP TABLE stored_parts (id TEXT PRIMARY KEY, at INTEGER, cause TEXT);
INSERT INTO stored_parts SELECT id, created_at, cause FROM task_causes
    UNION ALL SELECT id, started_at, cause FROM run_causes UNION ALL SELECT id, created_at, cause FROM proposal_causes;
CREATE INDEX temp.stored_parts_by_cause ON stored_parts (cause);
WITH RECURSIVE found (id, job, at) AS (
    SELECT id, id, at FROM stored_parts WHERE cause NOT IN (SELECT id FROM stored_parts)
    UNION ALL SELECT next.id, job, next.at FROM found JOIN stored_parts next ON next.cause = found.id)
INSERT INTO job_parts (id, job) SELECT id, job FROM found ORDER BY at, length(id), id;
DROP TABLE stored_parts;

-- Triggers note every change, so that no writer can forget to, and leave the work of indexing for later.
CREATE TRIGGER job_task_added AFTER INSERT ON tasks BEGIN
    INSERT INTO job_parts (id, job) SELECT made.id, coalesce(job, made.id) FROM task_causes made LEFT JOIN job_parts ON job_parts.id = cause
    WHERE made.number = new.number ON CONFLICT DO UPDATE SET changes = changes + 1;
END;
CREATE TRIGGER job_run_added AFTER INSERT ON runs BEGIN
    INSERT INTO job_parts (id, job) SELECT made.id, coalesce(job, made.id) FROM run_causes made LEFT JOIN job_parts ON job_parts.id = cause
    WHERE made.number = new.number ON CONFLICT DO UPDATE SET changes = changes + 1;
END;
CREATE TRIGGER job_proposal_added AFTER INSERT ON proposals BEGIN
    INSERT INTO job_parts (id, job) SELECT made.id, coalesce(job, made.id) FROM proposal_causes made LEFT JOIN job_parts ON job_parts.id = cause
    WHERE made.number = new.number ON CONFLICT DO UPDATE SET changes = changes + 1;
END;

CREATE TRIGGER job_task_changed AFTER UPDATE OF status, due_at, assignee, spec, origin ON tasks
BEGIN UPDATE job_parts SET changes = changes + 1 WHERE id = new.id; END;
CREATE TRIGGER job_run_changed AFTER UPDATE OF state, agent, cost_nano, fees_nano ON runs
BEGIN UPDATE job_parts SET changes = changes + 1 WHERE id = 'r' || new.number; END;
CREATE TRIGGER job_proposal_changed AFTER UPDATE OF state, agent, dismissed ON proposals BEGIN
    UPDATE job_parts SET changes = changes + 1
    WHERE id IN (SELECT new.id UNION ALL SELECT 'r' || run FROM calls WHERE proposal = new.id AND proposal != ''); -- other runs may have joined it
END;
CREATE TRIGGER job_call_changed AFTER UPDATE ON calls
BEGIN UPDATE job_parts SET changes = changes + 1 WHERE id = 'r' || new.run; END;
CREATE TRIGGER job_vote_added AFTER INSERT ON votes
BEGIN UPDATE job_parts SET changes = changes + 1 WHERE id = new.proposal; END;
CREATE TRIGGER job_comment_added AFTER INSERT ON task_comments
BEGIN UPDATE job_parts SET changes = changes + 1 WHERE id = new.task; END;

CREATE TRIGGER job_task_deleted AFTER DELETE ON tasks
BEGIN UPDATE job_parts SET changes = changes + 1 WHERE id = old.id; END;
CREATE TRIGGER job_run_deleted AFTER DELETE ON runs
BEGIN UPDATE job_parts SET changes = changes + 1 WHERE id = 'r' || old.number; END;
CREATE TRIGGER job_proposal_deleted AFTER DELETE ON proposals
BEGIN UPDATE job_parts SET changes = changes + 1 WHERE id = old.id; END;
CREATE TRIGGER job_message_deleted AFTER DELETE ON messages
BEGIN UPDATE job_parts SET changes = changes + 1 WHERE id = 'r' || old.run; END;
CREATE TRIGGER job_comment_deleted AFTER DELETE ON task_comments
BEGIN UPDATE job_parts SET changes = changes + 1 WHERE id = old.task; END;

-- The rest is the index, which holds nothing that the parts do not.
CREATE TABLE jobs (
    number  INTEGER PRIMARY KEY, -- orders jobs by their start
    id      TEXT NOT NULL UNIQUE,
    summary TEXT NOT NULL        -- JSON
);

-- A job's tags name its agents, people and days, so that one lookup serves any mix of filters.
CREATE VIRTUAL TABLE jobs_text USING fts5 (words, tags, tokenize = 'porter unicode61 remove_diacritics 2', columnsize = 0);
-- Else the words of a deleted job would stay in the index until it is next merged.
INSERT INTO jobs_text (jobs_text, rank) VALUES ('secure-delete', 1);

-- An agent's share in a job on one day. A row with a person counts that person's decisions.
CREATE TABLE job_shares (
    job       INTEGER NOT NULL,
    day       TEXT NOT NULL,
    agent     TEXT NOT NULL,
    person    TEXT NOT NULL,
    cost_nano INTEGER NOT NULL,
    unpriced  INTEGER NOT NULL, -- runs whose cost is not fully known
    cards     INTEGER NOT NULL,
    approved  INTEGER NOT NULL,
    rejected  INTEGER NOT NULL,
    PRIMARY KEY (job, day, agent, person)
) WITHOUT ROWID;
CREATE INDEX job_shares_by_agent ON job_shares (agent, day, cards);
