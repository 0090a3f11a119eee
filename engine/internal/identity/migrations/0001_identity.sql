-- One row for each agent that there is or has been.
CREATE TABLE identities (
    number  INTEGER PRIMARY KEY,
    agent   TEXT NOT NULL UNIQUE, -- its id, or ID.oldN while its folder is gone
    former  TEXT NOT NULL,        -- the last id before that, if any
    key     TEXT NOT NULL,        -- these three are what its folder was last seen with
    copy_of TEXT NOT NULL,
    inode   TEXT NOT NULL
);
