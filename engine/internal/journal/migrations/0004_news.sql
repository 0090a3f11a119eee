-- News is the outcome of a call or of a task. It reaches the model as a tool's result.
ALTER TABLE inputs ADD COLUMN news INTEGER NOT NULL DEFAULT 0;
UPDATE inputs SET news = 1 WHERE parent_run != '' AND author = ''
    AND (text GLOB '[[]Countersign] Your * call p*' OR text GLOB '[[]Countersign] Task t* (for *');
