-- A helper does one step for other work: it runs an approved call, gives the security agent's opinion,
-- answers another agent's question, or is an agent's part of a collector. Listings leave it out.
ALTER TABLE tasks ADD COLUMN helper INTEGER GENERATED ALWAYS AS (kind = 'action' OR kind != 'person' AND
    iif(json_valid(origin), coalesce(origin ->> 'assessed' IS NOT NULL OR origin ->> 'question' OR origin ->> 'part', 0), 0)) VIRTUAL;
CREATE INDEX tasks_open_helpers ON tasks (number) WHERE finished_at = 0 AND helper;
