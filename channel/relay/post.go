package relay

import (
	"context"
	"slices"
	"strings"
	"time"

	"countersign/channel"
	"countersign/store"
	"countersign/store/scrub"
)

// Provenance says whether a message of ours holds text from outside. The zero value means that it may.
type Provenance struct {
	// Trusted means that it certainly holds none.
	Trusted bool `json:"trusted,omitempty"`
	// Source is where that text came from, if it is known.
	Source string `json:"source,omitempty"`
}

// From returns the provenance of a text whose only foreign parts have that source. Without one, it is trusted.
func From(source string) Provenance { return Provenance{Trusted: source == "", Source: source} }

// The kinds of [Post] that are no [Outgoing].
const (
	CardPost        = cardPost
	StatusPost Kind = "status"
)

// A Post is a message of ours as we wrote it, whatever has become of it in the chat.
type Post struct {
	Kind          Kind
	Subject, Work string
	// Text is the whole message, also if it went out in parts. A card's lacks the commands with its code.
	Text string
	Provenance
}

func recordPost(tx *store.Tx, delivery int64, ref channel.Ref) error {
	return tx.Exec(`INSERT OR IGNORE INTO posts SELECT id, ?, ? FROM outbox WHERE id = ?`, ref.Chat, ref.ID, delivery)
}

// PostAt returns our message with that Ref, unless it is someone else's or retention has deleted it.
func PostAt(q store.Querier, name string, ref channel.Ref) (Post, bool, error) {
	r, found, err := store.Maybe(q, (*row).fields, selectRows+
		`WHERE id IN (SELECT delivery FROM posts WHERE ref_id = ? AND ref_chat = ?) AND channel = ? ORDER BY id DESC LIMIT 1`, ref.ID, ref.Chat, name)
	if err != nil {
		return Post{}, false, err
	}
	if !found {
		return statusAt(q, name, ref)
	}
	post := Post{Kind: r.Kind, Subject: r.Subject, Work: r.Work, Text: r.Body.Text.String(), Provenance: r.Body.Provenance}
	if r.Code == "" {
		return post, true, nil
	}
	text, valid, err := store.Maybe(q, func(t *channel.Text) []any { return []any{store.JSON(t)} },
		`SELECT text FROM card_copies JOIN cards ON cards.id = card WHERE code = ? AND NOT void`, r.Code)
	if !valid {
		return Post{Kind: CardPost, Text: voidCard, Provenance: From("")}, true, err
	}
	post.Kind, post.Text = CardPost, text.String()
	return post, true, err
}

// LastReport returns the newest answer about a piece of work that was posted where a message was, unless that was before a
// time, or the sender has written to us there since.
func LastReport(q store.Querier, in Incoming, since time.Time) (ref channel.Ref, err error) {
	_, _, err = store.Maybe(q, func(*struct{}) []any { return []any{&ref.Chat, &ref.ID} }, `SELECT ref_chat, ref_id FROM
		(SELECT * FROM outbox INDEXED BY outbox_reports WHERE kind = 'answer' AND work != '' AND state = 'delivered'
			AND ref_chat = ?1 AND finished_at >= ?2 AND channel = ?3 AND thread = ?4 ORDER BY finished_at DESC LIMIT 1)
		WHERE NOT EXISTS (SELECT 1 FROM said WHERE channel = ?3 AND chat = ?5 AND account = ?6 AND sent_at >= ?2
			AND received_at > finished_at AND thread = ?4 AND addressed AND message != ?7)`,
		in.Ref.Chat, since, in.Channel, in.Place.Thread, in.Place.Chat, in.Account, in.Ref.ID)
	return ref, err
}

func statusAt(q store.Querier, name string, ref channel.Ref) (Post, bool, error) {
	subject, found, err := store.Maybe(q, store.Column[string], `SELECT subject FROM statuses WHERE ref_id = ? AND ref_id != '' AND ref_chat = ? AND channel = ?`,
		ref.ID, ref.Chat, name)
	return Post{Kind: StatusPost, Subject: subject, Text: "(the status message of " + subject + ")", Provenance: From("")}, found, err
}

func scrubbedQuotes(quotes []channel.Quote, secrets *scrub.Scrubber) []channel.Quote {
	clean := func(s string) string { return secrets.Scrub(strings.ToValidUTF8(s, "\uFFFD")) }
	quotes = slices.Clone(quotes)
	for i, q := range quotes {
		quotes[i].Text, quotes[i].Part, quotes[i].Author = clean(q.Text), clean(q.Part), clean(q.Author)
	}
	return quotes
}

// ReadsThreads reports whether [Conn.ReadThread] can return anything.
func (c *Conn) ReadsThreads() bool {
	_, ok := c.adapter.(channel.ThreadReader)
	return ok
}

// ReadThread is [channel.ThreadReader.ReadThread], with secrets masked.
func (c *Conn) ReadThread(ctx context.Context, at channel.Place, limit int) (quotes []channel.Quote, err error) {
	reader, ok := c.adapter.(channel.ThreadReader)
	if !ok {
		return nil, nil
	}
	if at, err = c.currentPlace(at); err != nil {
		return nil, err
	}
	err = call(ctx, threadTimeout, func(ctx context.Context) (err error) {
		quotes, err = reader.ReadThread(ctx, at, limit)
		return err
	})
	if err != nil {
		return nil, err
	}
	quotes = scrubbedQuotes(quotes, c.db.Secrets)
	return quotes, dropQuotedPictures(c.db, c.name, quotes)
}
