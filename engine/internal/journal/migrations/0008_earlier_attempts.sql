-- Starting a task afresh used to forget its cost. What its stored runs and those below it have cost beyond `spent` is from earlier attempts.
WITH RECURSIVE charged (source, id, cost) AS (
    SELECT task, task, sum(cost_nano + fees_nano) FROM runs WHERE task != '' GROUP BY task
    UNION SELECT source, parent, cost FROM charged CROSS JOIN tasks USING (id) WHERE parent != ''
)
UPDATE tasks SET earlier_spent = totals.cost - spent
FROM (SELECT id, sum(cost) AS cost FROM charged GROUP BY id) AS totals
WHERE totals.id = tasks.id AND totals.cost > spent;
