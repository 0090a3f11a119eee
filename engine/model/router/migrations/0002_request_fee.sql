-- In dollars, for each request on top of its tokens.
ALTER TABLE model_prices ADD COLUMN per_request REAL NOT NULL DEFAULT 0;
