-- How a card words the call, and what led to it. An earlier proposal has neither, so its card lists every argument.
ALTER TABLE proposals ADD COLUMN wording TEXT NOT NULL DEFAULT '{}';
ALTER TABLE proposals ADD COLUMN background TEXT NOT NULL DEFAULT '{}';
