-- Some scripts put no spaces between words, or join endings to them. The index takes each of their
-- characters as a word, so that a phrase finds any part of a sentence. terms.go has the same ranges.
DROP TRIGGER memories_added;
DROP TRIGGER memories_deleted;
DROP TABLE memories_text;

CREATE VIEW memories_spaced (number, key, text) AS
WITH unspaced (holds) AS (SELECT printf('*[%s-%s%s-%s%s-%s%s-%s%s-%s%s-%s%s-%s%s-%s%s-%s]*',
    char(0x0E00), char(0x0EFF), char(0x1000), char(0x109F), char(0x1100), char(0x11FF), char(0x1780), char(0x17FF), char(0x2E80), char(0x9FFF),
    char(0xAC00), char(0xD7FF), char(0xF900), char(0xFAFF), char(0xFF66), char(0xFFDC), char(0x20000), char(0x3FFFF)))
SELECT number,
    (WITH RECURSIVE walk (done, rest) AS (SELECT iif(key GLOB holds, '', key), iif(key GLOB holds, key, '') UNION ALL
        SELECT done || printf(iif(substr(rest, 1, 1) GLOB holds, ' %s ', '%s'), substr(rest, 1, 1)), substr(rest, 2) FROM walk WHERE rest != '')
    SELECT done FROM walk WHERE rest = ''),
    (WITH RECURSIVE walk (done, rest) AS (SELECT iif(text GLOB holds, '', text), iif(text GLOB holds, text, '') UNION ALL
        SELECT done || printf(iif(substr(rest, 1, 1) GLOB holds, ' %s ', '%s'), substr(rest, 1, 1)), substr(rest, 2) FROM walk WHERE rest != '')
    SELECT done FROM walk WHERE rest = '')
FROM memories, unspaced;

CREATE VIRTUAL TABLE memories_text USING fts5 (
    key, text, content = memories_spaced, content_rowid = number, tokenize = 'porter unicode61 remove_diacritics 2'
);
INSERT INTO memories_text (memories_text) VALUES ('rebuild');

CREATE TRIGGER memories_added AFTER INSERT ON memories
BEGIN INSERT INTO memories_text (rowid, key, text) SELECT number, key, text FROM memories_spaced WHERE number = new.number; END;
CREATE TRIGGER memories_deleted BEFORE DELETE ON memories
BEGIN INSERT INTO memories_text (memories_text, rowid, key, text) SELECT 'delete', number, key, text FROM memories_spaced WHERE number = old.number; END;
