-- What people call a room, as its latest message said.
CREATE TABLE chat_names (
    channel TEXT NOT NULL,
    chat    TEXT NOT NULL,
    name    TEXT NOT NULL,
    PRIMARY KEY (channel, chat)
) WITHOUT ROWID;
