package relay

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"countersign/channel"
	"countersign/store"
)

// codeLength base32 characters are 80 bits.
const codeLength = 16

// A Card is a message with buttons that is kept up to date wherever it was posted.
type Card struct {
	// Subject is what the card is about. A subject has one open card at a time.
	Subject string
	// Work is as in [Outgoing].
	Work string
	// Preface is delivered in full before each copy.
	Preface channel.Text
	// Text should fit one message on any channel: about 3,000 characters.
	Text    channel.Text
	Choices []Choice
}

// A Choice is a button, and the command to type instead.
type Choice struct {
	Label string `json:"label"`
	// Verb is the command's name. Its argument is Target, or else the copy's own code.
	Verb   string `json:"verb"`
	Target string `json:"target,omitempty"`
	// Args follow that, on the button and in the command to type.
	Args string `json:"args,omitempty"`
	// Unlisted means that the text gives no command for the choice, as another's Hint has it.
	Unlisted bool `json:"unlisted,omitempty"`
	// Hint describes what may be typed after that, such as "[reason]".
	Hint string `json:"hint,omitempty"`
	// Note says what the choice does, if its label is not enough. The choice then gets a line of its own.
	Note string       `json:"note,omitempty"`
	Tone channel.Tone `json:"tone,omitempty"`
	// NotFor are the people whose copies lack the choice.
	NotFor []string `json:"not_for,omitempty"`
}

// A Copy is a card as sent to one address.
type Copy struct {
	// Code is unguessable. Whoever knows it has seen this copy.
	Code    string
	Subject string
	To      Address
	// ShownAt is when it was first delivered, or zero.
	ShownAt time.Time

	card int64
	work string
	void bool
}

const selectCopies = `SELECT code, subject, person, channel, chat, direct, thread, shown_at, card, work, void
	FROM card_copies JOIN cards ON cards.id = card `

func (c *Copy) fields() []any {
	return []any{&c.Code, &c.Subject, &c.To.Person, &c.To.Channel, &c.To.Place.Chat, &c.To.Place.Direct, &c.To.Place.Thread, &c.ShownAt, &c.card, &c.work, &c.void}
}

// PostCard opens a card and queues a copy for each address. An earlier open card about the
// same subject loses its buttons.
func (o *Outbox) PostCard(tx *store.Tx, c Card, to []Address) error {
	if err := o.CloseCard(tx, c.Subject, "A newer card replaces this one."); err != nil {
		return err
	}
	err := tx.Exec(`INSERT INTO cards (subject, work, preface, text, choices, open) VALUES (?, ?, ?, ?, ?, 1)`,
		c.Subject, c.Work, store.JSON(scrubbed(c.Preface, tx.Secrets())), store.JSON(scrubbed(c.Text, tx.Secrets())), store.JSON(c.Choices))
	if err != nil {
		return err
	}
	return o.AddRecipients(tx, c.Subject, to)
}

// AddRecipients queues a copy of the subject's open card for each address that has none yet.
func (o *Outbox) AddRecipients(tx *store.Tx, subject string, to []Address) error {
	card, open, err := store.Maybe(tx, func(c *Copy) []any { return []any{&c.card, &c.work} }, `SELECT id, work FROM cards WHERE subject = ? AND open`, subject)
	if err != nil || !open {
		return err
	}
	for _, address := range to {
		if address, err = o.locate(tx, address, ""); err != nil {
			return err
		}
		c := Copy{Code: rand.Text()[:codeLength], Subject: subject, To: address, work: card.work}
		added, err := tx.Changed(`INSERT INTO card_copies (code, card, person, channel, chat, direct, thread)
			SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7 WHERE NOT EXISTS
				(SELECT 1 FROM card_copies WHERE card = ?2 AND person = ?3 AND channel = ?4 AND chat = ?5 AND NOT void)`,
			c.Code, card.card, address.Person, address.Channel, address.Place.Chat, address.Place.Direct, address.Place.Thread)
		if err == nil && added {
			err = o.enqueue(tx, c.row(cardPost, channel.Ref{}))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Copy) row(kind Kind, ref channel.Ref) row {
	return row{To: c.To, Kind: kind, Subject: c.Subject, Work: c.work, Code: c.Code, Ref: ref}
}

// Rewrite changes the subject's latest card, in every copy. Without choices the card is
// closed, and copies that never went out are dropped. The preface stays as it was.
func (o *Outbox) Rewrite(tx *store.Tx, c Card) error {
	card, found, err := store.Maybe(tx, store.Column[int64], `UPDATE cards SET text = ?, choices = ?, open = ?, version = version + 1
		WHERE id = (SELECT max(id) FROM cards WHERE subject = ?) RETURNING id`,
		store.JSON(scrubbed(c.Text, tx.Secrets())), store.JSON(c.Choices), len(c.Choices) > 0, c.Subject)
	if err != nil || !found {
		return err
	}
	copies, err := store.All(tx, (*Copy).fields, selectCopies+`WHERE card = ? AND NOT void`, card)
	if err != nil {
		return err
	}
	for _, each := range copies {
		if err := o.refresh(tx, each); err != nil {
			return err
		}
	}
	return nil
}

// CloseCard closes the subject's open card, if it has one, and adds a last line to it.
func (o *Outbox) CloseCard(tx *store.Tx, subject, note string) error {
	text, open, err := store.Maybe(tx, func(t *channel.Text) []any { return []any{store.JSON(t)} },
		`SELECT text FROM cards WHERE subject = ? AND open`, subject)
	if err != nil || !open {
		return err
	}
	return o.Rewrite(tx, Card{Subject: subject, Text: append(text, Line(Strong(note)))})
}

// Void ends one copy: its code decides nothing more, and its posts are blanked.
func (o *Outbox) Void(tx *store.Tx, c Copy) error {
	if err := tx.Exec(`UPDATE card_copies SET void = 1 WHERE code = ?`, c.Code); err != nil {
		return err
	}
	return o.refresh(tx, c)
}

// dropIfClosed drops the unsent post of a copy that is void or whose card is closed. One
// that may have been posted goes on, so that its reader learns the outcome. So does a closed
// one whose picture has arrived, which would otherwise stand alone.
func dropIfClosed(tx *store.Tx, code string) error {
	return tx.Exec(`UPDATE outbox SET state = 'dropped', finished_at = ?1
		WHERE code = ?2 AND code != '' AND kind = 'card' AND state IN ('pending', 'failed') AND NOT in_doubt
		AND (SELECT void OR NOT open AND (picture != ?3 OR outbox.state = 'failed')
			FROM card_copies JOIN cards ON cards.id = card WHERE card_copies.code = ?2)`, tx.Now, code, pictureSent)
}

func (o *Outbox) refresh(tx *store.Tx, c Copy) error {
	if err := dropIfClosed(tx, c.Code); err != nil {
		return err
	}
	refs, err := store.All(tx, func(r *channel.Ref) []any { return []any{&r.Chat, &r.ID} },
		`SELECT ref_chat, ref_id FROM card_posts WHERE code = ?`, c.Code)
	if err != nil {
		return err
	}
	for _, ref := range refs {
		if err := o.queueEdit(tx, c, ref); err != nil {
			return err
		}
	}
	return nil
}

// queueEdit adds no second edit: one that waits shows the newest text when its turn comes.
func (o *Outbox) queueEdit(tx *store.Tx, c Copy, ref channel.Ref) error {
	waits, err := store.Value[bool](tx, `SELECT EXISTS (SELECT 1 FROM outbox
		WHERE code = ? AND code != '' AND kind = 'edit' AND state = 'pending' AND ref_id = ?)`, c.Code, ref.ID)
	if err != nil || waits {
		return err
	}
	return o.enqueue(tx, c.row(cardEdit, ref))
}

// posted records the message in which a copy was posted, and queues an edit if the card has changed since
// the version that the message shows.
func (o *Outbox) posted(tx *store.Tx, code string, ref channel.Ref, shows int) error {
	isNew, err := tx.Changed(`INSERT OR IGNORE INTO card_posts VALUES (?, ?, ?)`, code, ref.Chat, ref.ID)
	if err != nil || !isNew {
		return err
	}
	if err := tx.Exec(`UPDATE card_copies SET shown_at = ? WHERE code = ? AND shown_at = 0`, tx.Now, code); err != nil {
		return err
	}
	now, err := loadCardView(tx, code)
	if err != nil || now.version == shows {
		return err
	}
	c, err := store.One(tx, (*Copy).fields, selectCopies+`WHERE code = ?`, code)
	if err != nil {
		return err
	}
	return o.queueEdit(tx, c, ref)
}

// Copies returns the copies of the subject's latest card that are not void.
func Copies(q store.Querier, subject string) ([]Copy, error) {
	return store.All(q, (*Copy).fields, selectCopies+
		`WHERE card = (SELECT max(id) FROM cards WHERE subject = ?) AND NOT void ORDER BY person, channel`, subject)
}

// CopyByCode returns the copy that carries the code, if it was made out to that person.
func CopyByCode(q store.Querier, code, person string) (Copy, bool, error) {
	return store.Maybe(q, (*Copy).fields, selectCopies+`WHERE code = ? AND person = ? AND person != '' AND NOT void`,
		strings.ToUpper(code), person)
}

// CopyAt returns the copy that was posted as the message with that id, at the address.
func CopyAt(q store.Querier, at Address, messageID string) (Copy, bool, error) {
	return store.Maybe(q, (*Copy).fields, selectCopies+
		`WHERE code IN (SELECT code FROM card_posts WHERE ref_id = ?) AND channel = ? AND chat = ? AND NOT void`,
		messageID, at.Channel, at.Place.Chat)
}

// A cardView is what one copy of a card says at the moment.
type cardView struct {
	preface, text, footer channel.Text
	actions               []channel.Action
	version               int
	open, hasPicture      bool
	// picture is what became of the picture before this copy.
	picture string
}

const (
	// firstVersion is assumed of a post that we only learn of later, as it may be that old.
	firstVersion = 1
	// voidVersion is the version of every void copy.
	voidVersion = -1
	voidCard    = "This card is no longer valid."
)

func loadCardView(q store.Querier, code string) (cardView, error) {
	var choices []Choice
	var void bool
	var person string
	view, err := store.One(q, func(view *cardView) []any {
		return []any{store.JSON(&view.preface), store.JSON(&view.text), store.JSON(&choices), &view.version, &void, &person, &view.open, &view.picture, &view.hasPicture}
	}, `SELECT preface, text, choices, version, void, person, open, picture, EXISTS (SELECT 1 FROM card_pictures WHERE subject = cards.subject)
		FROM card_copies JOIN cards ON cards.id = card WHERE code = ?`, code)
	if void {
		return cardView{text: channel.Plain(voidCard), version: voidVersion}, nil
	}
	if len(view.text) == 0 {
		view.text = channel.Plain("(empty card)")
	}
	if err != nil || len(choices) == 0 {
		return view, err
	}
	typed, separator := Line("Press a button, or send:"), " "
	var explained []channel.Block
	for _, choice := range choices {
		if slices.Contains(choice.NotFor, person) {
			continue
		}
		command := strings.TrimSpace(choice.Verb + " " + cmp.Or(choice.Target, code) + " " + choice.Args)
		view.actions = append(view.actions, channel.Action{Label: choice.Label, Command: command, Tone: choice.Tone})
		switch hint := strings.TrimRight(" "+choice.Hint, " "); {
		case choice.Unlisted:
		case choice.Note != "":
			explained = append(explained, Line(Command(command), hint, " – ", choice.Note))
		default:
			typed, separator = Line(typed, separator, Command(command), hint), " · "
		}
	}
	view.footer = channel.Text{Lines(slices.Insert(explained, 0, typed)...)}
	view.text = slices.Concat(channel.Text{Line(cardMark+" ", view.text[0])}, view.text[1:])
	return view, nil
}
