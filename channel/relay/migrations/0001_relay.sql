-- An event is handled in the transaction that stores its row, which then keeps a repeat out.
CREATE TABLE inbox (
    channel     TEXT NOT NULL,
    event       TEXT NOT NULL,
    received_at INTEGER NOT NULL,
    PRIMARY KEY (channel, event)
) WITHOUT ROWID;

CREATE TABLE cursors (
    channel TEXT NOT NULL,
    key     TEXT NOT NULL,
    value   TEXT NOT NULL,
    PRIMARY KEY (channel, key)
) WITHOUT ROWID;

-- A chat keeps the id under which we first knew it; this is where it lives now.
CREATE TABLE moved_chats (
    id      INTEGER PRIMARY KEY,
    channel TEXT NOT NULL,
    chat    TEXT NOT NULL,
    now_at  TEXT NOT NULL,
    UNIQUE (channel, chat)
);

CREATE TABLE outbox (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    key         TEXT NOT NULL,
    channel     TEXT NOT NULL,
    chat        TEXT NOT NULL,
    direct      INTEGER NOT NULL,
    thread      TEXT NOT NULL,
    person      TEXT NOT NULL,
    kind        TEXT NOT NULL,
    bulk        INTEGER NOT NULL,           -- waits for the chat's other messages
    subject     TEXT NOT NULL,
    body        TEXT NOT NULL,              -- JSON; a card's is read from cards when it is sent
    code        TEXT NOT NULL,              -- the card copy that this posts or edits
    state       TEXT NOT NULL,
    part        INTEGER NOT NULL DEFAULT 0, -- parts delivered
    parts       INTEGER NOT NULL DEFAULT 0,
    in_doubt    INTEGER NOT NULL DEFAULT 0, -- the next part may have been posted already
    cuts        INTEGER NOT NULL DEFAULT 0, -- sends of the next part that were cut
    unknowns    INTEGER NOT NULL DEFAULT 0, -- cut sends that nothing has settled
    ref_chat    TEXT NOT NULL DEFAULT '',
    ref_id      TEXT NOT NULL DEFAULT '',
    cause       TEXT NOT NULL DEFAULT '',
    remedy      TEXT NOT NULL DEFAULT '',
    reported    INTEGER NOT NULL DEFAULT 0,
    created_at  INTEGER NOT NULL,
    finished_at INTEGER NOT NULL DEFAULT 0,
    CHECK (state != 'delivered' OR ref_id != '')
);
CREATE INDEX outbox_pending ON outbox (channel, chat, bulk, id) WHERE state = 'pending';
CREATE INDEX outbox_unsettled ON outbox (state, channel) WHERE state IN ('sending', 'failed', 'unknown');
CREATE INDEX outbox_repeated ON outbox (id) WHERE unknowns > 0;
CREATE INDEX outbox_by_room ON outbox (channel, chat) WHERE NOT direct;
CREATE INDEX outbox_settled ON outbox (finished_at) WHERE state IN ('delivered', 'dropped', 'dismissed');
CREATE INDEX outbox_by_code ON outbox (code) WHERE code != '';
CREATE INDEX outbox_by_subject ON outbox (subject) WHERE subject != '';

CREATE TABLE cards (
    id      INTEGER PRIMARY KEY,
    subject TEXT NOT NULL,
    preface TEXT NOT NULL,
    text    TEXT NOT NULL,
    choices TEXT NOT NULL,
    open    INTEGER NOT NULL,
    version INTEGER NOT NULL DEFAULT 1
);
CREATE INDEX cards_by_subject ON cards (subject);
CREATE INDEX cards_open ON cards (id) WHERE open;

CREATE TABLE card_copies (
    code     TEXT PRIMARY KEY,
    card     INTEGER NOT NULL REFERENCES cards ON DELETE CASCADE,
    person   TEXT NOT NULL, -- empty in a room
    channel  TEXT NOT NULL,
    chat     TEXT NOT NULL,
    direct   INTEGER NOT NULL,
    thread   TEXT NOT NULL,
    void     INTEGER NOT NULL DEFAULT 0,
    shown_at INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;
CREATE INDEX card_copies_by_card ON card_copies (card);

-- A copy has several posts when a send of unknown outcome was repeated.
CREATE TABLE card_posts (
    code     TEXT NOT NULL REFERENCES card_copies ON DELETE CASCADE,
    ref_chat TEXT NOT NULL,
    ref_id   TEXT NOT NULL,
    PRIMARY KEY (code, ref_chat, ref_id)
) WITHOUT ROWID;
CREATE INDEX card_posts_by_ref ON card_posts (ref_id);

CREATE TABLE troubles (
    channel    TEXT NOT NULL,
    side       TEXT NOT NULL, -- receive, send (every chat) or chat
    chat       TEXT NOT NULL,
    direct     INTEGER NOT NULL,
    blocked    INTEGER NOT NULL,
    code       TEXT NOT NULL,
    cause      TEXT NOT NULL,
    remedy     TEXT NOT NULL,
    since      INTEGER NOT NULL,
    failures   INTEGER NOT NULL,
    hold_until INTEGER NOT NULL, -- no send before this
    ordered    INTEGER NOT NULL, -- the service asked for the hold, so nothing shortens it
    probed     INTEGER NOT NULL, -- a probe can see this trouble, and so also its end
    PRIMARY KEY (channel, side, chat)
) WITHOUT ROWID;

-- What people were last told about a channel, or about one closed chat.
CREATE TABLE incidents (
    channel     TEXT NOT NULL,
    chat        TEXT NOT NULL,
    label       TEXT NOT NULL,
    told        TEXT NOT NULL,
    since       INTEGER NOT NULL,
    clear_since INTEGER NOT NULL,
    relapses    INTEGER NOT NULL,
    unproven    INTEGER NOT NULL, -- a send's trouble lapsed untested; only a delivery shows a recovery
    PRIMARY KEY (channel, chat)
) WITHOUT ROWID;
