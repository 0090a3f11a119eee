// Package commands reads what people write in chat: a command is carried out at once,
// and other text meant for the bot goes to the chat's agent.
//
// This package is not part of the promised API and may change.
package commands

import (
	"regexp"
	"strings"
	"time"
	"unicode"

	"countersign/channel"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/engine/control"
	"countersign/engine/module"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
)

const (
	// staleAfter is the age at which a command may no longer be what its sender wants.
	// Messengers keep messages for a day or more while the service is away.
	staleAfter = 12 * time.Hour
	// ListRows is the most that a listing in chat shows.
	ListRows = 20
)

type handler struct {
	*module.Host
	table []Command
}

// NewHandler returns the handler for every channel. It is also a [relay.Pairer].
func NewHandler(h *module.Host) relay.Handler { return &handler{Host: h, table: table(h.Modules)} }

// A Request is one command being carried out. An error that is a [refusal.Error] undoes
// its changes and becomes the reply.
type Request struct {
	*handler
	relay.Incoming
	Tx   *store.Tx
	By   control.Actor
	name string
	Args string
}

// Handle implements [relay.Handler].
func (h *handler) Handle(tx *store.Tx, in relay.Incoming) (string, error) {
	r := &Request{handler: h, Incoming: in, Tx: tx, By: control.Actor{Person: in.From, Audit: in.Actor()}}
	if code := people.CodeIn(in.Text); code != "" {
		if burned, err := h.burnCode(tx, in, code); err != nil || burned {
			return "", err
		}
	}
	var isCommand bool
	r.name, r.Args, isCommand = parse(in, func(word string) bool {
		known, err := relay.IsCode(tx, word)
		return known || err != nil // in doubt, it stays away from the model
	})
	// In a room, a command that we do not know may be another bot's.
	if _, known := r.find(r.name); !known && !in.Addressed && in.Kind != channel.Pressed {
		return "", nil
	}

	var reply channel.Text
	failure, broken := tx.Try(func() (err error) {
		switch {
		case in.Edited && isCommand:
			err = refusal.Errorf("an edited message is not acted on as a command; send it again")
		case in.Edited && !in.EditedBySender:
			err = refusal.Errorf("an edited message is not acted on if someone else may have edited it; send it again")
		case isCommand:
			err = h.Workflow.PastUnreadable(tx, func() (err error) {
				reply, err = r.run()
				return err
			})
		case strings.TrimSpace(in.Text) != "" || len(in.Files) > 0 || len(in.Quotes) > 0 && in.Unread == "":
			reply, err = r.takeMessage()
		case in.Unread != "":
			return refusal.Errorf("I cannot read %s; send it as text or as a file", text.Line(in.Unread, 100))
		default:
			err = refusal.Errorf("I can read only text and files; send help to see the commands")
		}
		if in.Unread != "" && err == nil {
			reply = append(reply, relay.Line("I could not read ", text.Line(in.Unread, 100), " in your message, and go on with the rest."))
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
	// In a group, people reply to any message of the bot's to be heard. That should mark nothing without need.
	c, _ := r.find(r.name)
	trusted := relay.Provenance{Trusted: c.OwnWords || !isCommand && in.Unread == ""}
	return "", h.Outbox.Post(tx, in.Address(), relay.Outgoing{Kind: relay.Reply, Text: reply, Provenance: trusted})
}

func (r *Request) run() (channel.Text, error) {
	c, known := r.find(r.name)
	if !known {
		var names []string
		for _, c := range r.table {
			names = append(names, c.Name)
		}
		if nearest := text.Nearest(r.name, names); nearest != "" {
			return nil, refusal.Errorf("there is no command %q; did you mean %q?", r.name, nearest)
		}
		return nil, refusal.Errorf("there is no command %q; help lists them", r.name)
	}
	if age := r.Tx.Now.Sub(r.SentAt); c.GoesStale && r.Kind == channel.Posted && !r.SentAt.IsZero() && age > staleAfter {
		return nil, refusal.Errorf("your command %q arrived %s late, so it was not carried out; send it again if you still want it",
			text.Line(r.name+" "+r.Args, 80), text.Duration(age))
	}
	if c.NeedsArgs && r.Args == "" {
		return nil, refusal.Errorf("write it like this: %s", c.usage())
	}
	// What follows a decision's code, and all of any other command, may be passed on to a model.
	var code string
	if strings.HasPrefix(c.Args, "CODE") || c.Name == "details" {
		code, r.Args = FirstWord(r.Args)
	}
	rest, err := relay.MaskCodes(r.Tx, r.Args)
	if err != nil {
		return nil, err
	}
	r.Args = strings.TrimSpace(code + " " + rest)
	return c.Run(r)
}

func (r *Request) refuse(cause error) (string, error) {
	sentence := text.Sentence(cause.Error())
	if err := audit.Append(r.Tx, r.By.Audit, "command.refused", r.name, audit.Detail{"cause": sentence}); err != nil {
		return "", err
	}
	return sentence, r.reply(r.Tx, r.Incoming, channel.Plain(sentence))
}

func (h *handler) reply(tx *store.Tx, to relay.Incoming, content channel.Text) error {
	return h.Outbox.Post(tx, to.Address(), relay.Outgoing{Kind: relay.Reply, Text: content})
}

// Say returns a reply of one paragraph.
func Say(parts ...any) channel.Text { return channel.Text{relay.Line(parts...)} }

// Listing returns a heading and a line per row. Past [ListRows] it says where the rest is.
func Listing(heading string, rows []channel.Block, rest string) channel.Text {
	if len(rows) > ListRows {
		rows = append(rows[:ListRows], relay.Line("… and more; on the host, ", relay.Mono(rest), " shows all."))
	}
	return channel.Text{relay.Lines(append([]channel.Block{relay.Line(relay.Strong(heading))}, rows...)...)}
}

var (
	commandName = text.NewName(`[A-Za-z][A-Za-z0-9_]*`, 32)
	// A decision that was copied from a card without its prefix must not reach a model.
	bareDecision = regexp.MustCompile(`(?i)^(?:approve|always|reject|details)\s+([A-Z2-7]{16})(?:\s|$)`)
)

// isDecision reports whether a text starts with a verdict and a card's code. An ordinary
// word can have a code's length, so it counts only if a card has it, or if it is written as
// codes are and no word is: in capitals, with a digit.
func isDecision(content string, isCode func(string) bool) bool {
	match := bareDecision.FindStringSubmatch(content)
	return match != nil && (match[1] == strings.ToUpper(match[1]) && strings.ContainsAny(match[1], "234567") || isCode(match[1]))
}

// parse splits a command into its name, in lower case, and the rest. What someone else
// wrote is never a command, and neither is a path such as /etc/hosts.
func parse(in relay.Incoming, isCode func(string) bool) (name, args string, isCommand bool) {
	content := strings.TrimSpace(in.Text)
	if inner, quoted := strings.CutPrefix(content, "`"); quoted && strings.Count(inner, "`") == 1 && isDecision(unquote(strings.TrimLeft(inner, "/!")), isCode) {
		content = unquote(inner)
	}
	switch {
	case in.Forwarded:
		return "", "", false
	case strings.HasPrefix(content, "/"), strings.HasPrefix(content, "!"):
		content = content[1:]
	case in.Kind == channel.Pressed, in.Addressed && isDecision(content, isCode):
	default:
		return "", "", false
	}
	name, args = FirstWord(content)
	if !commandName.MatchString(name) || !strings.HasPrefix(content, name) {
		return "", "", in.Kind == channel.Pressed
	}
	return strings.ToLower(name), args, true
}

func unquote(content string) string { return strings.ReplaceAll(content, "`", "") }

// FirstWord splits off the first word. It keeps the line breaks and spacing inside the rest.
func FirstWord(content string) (word, rest string) {
	content = strings.TrimSpace(content)
	if end := strings.IndexFunc(content, unicode.IsSpace); end >= 0 {
		return content[:end], strings.TrimSpace(content[end:])
	}
	return content, ""
}

var _ relay.Pairer = (*handler)(nil)

// HandleUnknown implements [relay.Pairer].
func (h *handler) HandleUnknown(tx *store.Tx, in relay.Incoming) (err error) {
	switch code := people.CodeIn(in.Text); {
	case code == "":
	case !in.Place.Direct:
		_, err = h.burnCode(tx, in, code)
	case !in.Edited && !in.Forwarded: // someone else may have written those
		err = h.Control.Pair(tx, in, code)
	}
	return err
}

// burnCode voids an open pairing code that was sent where it cannot pair: in a room, whose
// members have seen it, or from an account that is someone's already. It says so, and
// reports whether the code was one.
func (h *handler) burnCode(tx *store.Tx, in relay.Incoming, code string) (bool, error) {
	name, open, err := people.VoidCode(tx, code)
	if err != nil || !open {
		return false, err
	}
	why := "Others can read this chat; send a code only in a direct chat with me."
	if in.Place.Direct {
		why = "This account belongs to " + in.From.Name + " already."
	}
	void := "That pairing code is void now, and nothing was paired. " + why + " The operator can make another."
	if err := h.reply(tx, in, channel.Plain(void)); err != nil {
		return false, err
	}
	return true, audit.Append(tx, audit.System("pairing"), "pairing.voided", name, audit.Detail{"cause": why})
}
