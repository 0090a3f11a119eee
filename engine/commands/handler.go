// Package commands reads what people write in chat: a command is carried out at once,
// and other text meant for the bot goes to the chat's agent.
package commands

import (
	"strings"
	"time"

	"countersign/channel"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/engine/control"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
)

const (
	// staleAfter is the age at which a command may no longer be what its sender wants.
	// Messengers keep messages for a day or more while the service is away.
	staleAfter = 12 * time.Hour
	// listRows is the most that a listing in chat shows.
	listRows = 20
)

type handler struct {
	control *control.Control
	outbox  *relay.Outbox
}

// NewDesk returns the desk of every channel. It is also a [relay.Pairer], at which people pair.
func NewDesk(c *control.Control, outbox *relay.Outbox) relay.Handler {
	return &handler{control: c, outbox: outbox}
}

// A request is one command being carried out.
type request struct {
	*handler
	relay.Incoming
	tx   *store.Tx
	by   control.Actor
	name string
	args string
}

// Handle implements [relay.Handler].
func (d *handler) Handle(tx *store.Tx, in relay.Incoming) (string, error) {
	r := &request{handler: d, Incoming: in, tx: tx, by: control.Actor{Person: in.From, Stamp: in.Actor()}}
	if code := people.CodeIn(in.Text); code != "" {
		if burned, err := d.burnCode(tx, in, code); err != nil || burned {
			return "", err
		}
	}
	var isCommand bool
	r.name, r.args, isCommand = parse(in, func(word string) bool {
		known, err := relay.IsCode(tx, word)
		return known || err != nil // in doubt, it stays away from the model
	})
	// In a room, a command that we do not know may be another bot's.
	if _, known := find(r.name); !known && !in.Addressed && in.Kind != channel.Pressed {
		return "", nil
	}

	var reply channel.Text
	failure, broken := tx.Try(func() (err error) {
		switch {
		case in.Edited:
			err = refusal.Errorf("an edited message is not acted on, as others may be able to edit it; send it again")
		case isCommand:
			err = d.control.PastUnreadable(tx, func() (err error) {
				reply, err = r.carryOut()
				return err
			})
		case strings.TrimSpace(in.Text) != "" || len(in.Files) > 0:
			reply, err = r.takeMessage()
		default:
			err = refusal.Errorf("I can read only text and files; send help to see the commands")
		}
		return err
	})
	switch {
	case broken != nil:
		return "", broken
	case refusal.Is(failure):
		return r.refuse(failure)
	case failure != nil || reply == nil:
		return "", failure
	case in.Kind == channel.Pressed:
		// The card itself shows the change.
		return reply.String(), nil
	}
	return "", r.reply(reply)
}

func (r *request) carryOut() (channel.Text, error) {
	c, known := find(r.name)
	if !known {
		if nearest := text.Nearest(r.name, names()); nearest != "" {
			return nil, refusal.Errorf("there is no command %q; did you mean %q?", r.name, nearest)
		}
		return nil, refusal.Errorf("there is no command %q; help lists them", r.name)
	}
	if age := r.tx.Now.Sub(r.SentAt); c.goesStale && r.Kind == channel.Posted && !r.SentAt.IsZero() && age > staleAfter {
		return nil, refusal.Errorf("your command %q arrived %s late, so it was not carried out; send it again if you still want it",
			text.Line(r.name+" "+r.args, 80), text.Duration(age))
	}
	if c.needsArgs && r.args == "" {
		return nil, usageError(c)
	}
	return c.run(r)
}

func usageError(c command) error { return refusal.Errorf("write it like this: %s", c.usage()) }

func (r *request) refuse(refusal error) (string, error) {
	text := text.Sentence(refusal.Error())
	if err := audit.Append(r.tx, r.by.Stamp, "command.refused", r.name, audit.Detail{"cause": text}); err != nil {
		return "", err
	}
	return text, r.reply(channel.Plain(text))
}

func (r *request) reply(text channel.Text) error {
	return r.outbox.Post(r.tx, r.Address(), relay.Outgoing{Kind: relay.Reply, Text: text})
}

// say returns a reply of one paragraph.
func say(parts ...any) channel.Text { return channel.Text{relay.Line(parts...)} }

// listing returns a heading and a line per row. Past listRows it says where the rest is.
func listing(heading string, rows []channel.Block, rest string) channel.Text {
	if len(rows) > listRows {
		rows = append(rows[:listRows], relay.Line("… and more; on the host, ", relay.Mono(rest), " shows all."))
	}
	return channel.Text{relay.Lines(append([]channel.Block{relay.Line(relay.Strong(heading))}, rows...)...)}
}
