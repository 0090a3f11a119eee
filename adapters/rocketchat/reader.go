package rocketchat

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"countersign/channel"
)

const (
	maxAuthors = 10_000
	// lookupTimeout bounds one batch's look-ups of threads' roots and quoted messages.
	lookupTimeout = 10 * time.Second
)

var namedCommand = regexp.MustCompile(`^([!/]\w+)@([\w.-]+)(\s|$)`)

// A reader makes events of messages.
type reader struct {
	api   *client
	rooms *directory
	me    user
	// mention finds the bot's name anywhere, and leadingMention in front.
	mention, leadingMention *regexp.Regexp
	own                     map[string]bool     // whether the bot wrote the message with that id
	fetched                 map[string]*message // during one batch, by id
}

func newReader(api *client, rooms *directory, me user) *reader {
	name := `@(?i:` + regexp.QuoteMeta(me.Username) + `)`
	return &reader{
		api: api, rooms: rooms, me: me, own: map[string]bool{}, fetched: map[string]*message{},
		mention:        regexp.MustCompile(`(^|\s)` + name + `\.?($|[^\w.@-])`),
		leadingMention: regexp.MustCompile(`^` + name + `([:,]\s*|\s+|$)`),
	}
}

// joins reports whether m is the system message about the bot entering its room.
func (r *reader) joins(m message) bool {
	return (m.System == "au" && m.Text == r.me.Username) || (m.System == "uj" && m.Sender.ID == r.api.userID)
}

func (r *reader) leaves(m message) bool {
	return (m.System == "ru" && m.Text == r.me.Username) || (m.System == "ul" && m.Sender.ID == r.api.userID)
}

func (r *reader) fromPerson(m message) bool {
	return m.ID != "" && !m.Hidden.value && !isSystemKind(m.System) && m.Sender.ID != "" && m.Sender.ID != r.api.userID
}

// note learns from any message who wrote it, and whose chat it is in.
func (r *reader) note(m message) {
	r.noteAuthor(m.ID, m.Sender.ID == r.api.userID)
	if r.fromPerson(m) {
		r.rooms.noteSender(m.Room, m.Sender)
	}
}

func (r *reader) noteAuthor(id string, own bool) {
	if len(r.own) >= maxAuthors {
		clear(r.own)
	}
	r.own[id] = own
}

// lookUp fetches a message once in a batch. It returns nil if there is none, or with an error.
func (r *reader) lookUp(ctx context.Context, id string) (*message, error) {
	if m, known := r.fetched[id]; known {
		return m, nil
	}
	m, err := r.api.message(ctx, id)
	if err == nil {
		r.fetched[id] = m
	}
	return m, err
}

// botWrote reports whether the bot wrote the message, as far as can be found out.
func (r *reader) botWrote(ctx context.Context, id string) bool {
	if own, known := r.own[id]; known || id == "" {
		return own
	}
	m, err := r.lookUp(ctx, id)
	if err != nil {
		return false
	}
	r.noteAuthor(id, m != nil && m.Sender.ID == r.api.userID)
	return r.own[id]
}

func (r *reader) events(ctx context.Context, messages []message) []channel.Event {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	defer clear(r.fetched)
	var events []channel.Event
	for _, m := range messages {
		if e, ok := r.event(ctx, m); ok {
			events = append(events, e)
		}
	}
	return events
}

func (r *reader) event(ctx context.Context, m message) (channel.Event, bool) {
	e := channel.Event{
		ID: m.ID, Kind: channel.Posted, Account: m.Sender.ID,
		Place: channel.Place{Chat: m.Room, Thread: m.Thread}, ChatName: r.rooms.name(m.Room),
		Ref:    channel.Ref{Chat: m.Room, ID: m.ID},
		SentAt: m.happened().time(), Edited: m.edited(), EditedBySender: m.editedBySender(),
	}
	if e.Edited {
		e.ID = fmt.Sprintf("%s edited %d", m.ID, m.Edited)
	}
	if r.rooms.aloneWith(m.Room, m.Sender.ID) {
		e.Place.Chat, e.Place.Direct, e.Addressed = m.Sender.ID, true, true
	}
	if m.System != "" {
		// In a room, a new kind is most likely a notice of the server's, and nothing shows that it is meant for the bot.
		e.Unread = unreadKind(m.System)
		return e, e.Place.Direct
	}

	said, quoted := cutQuotes(m.words())
	e.Text, e.Files = r.leadingMention.ReplaceAllString(said, ""), filesOf(m)
	if c := namedCommand.FindStringSubmatch(e.Text); c != nil {
		if !strings.EqualFold(c[2], r.me.Username) {
			return e, false
		}
		e.Text, e.Addressed = c[1]+c[3]+e.Text[len(c[0]):], true
	}
	if len(quoted) > 0 {
		e.ReplyTo = quoted[0]
	}
	// Under the bot's message, people also talk to each other.
	toOthers := strings.HasPrefix(said, "@")
	e.Addressed = e.Addressed || r.mentioned(m, said) || !toOthers && (r.botWrote(ctx, m.Thread) || r.botWrote(ctx, e.ReplyTo))
	e.Quotes, e.Unread = r.quotes(ctx, m, e.Addressed || strings.HasPrefix(e.Text, commandPrefix))
	attribute(&e, m)
	if said == "" && e.Text == "" && len(e.Files) == 0 {
		e.Unread = cmp.Or(e.Unread, unreadKind(""))
	}
	return e, true
}

// attribute adds the rest of m to the event, and keeps what others wrote from passing as the sender's own words.
func attribute(e *channel.Event, m message) {
	extras := m.extras()
	switch {
	case m.relayed():
		e.Text, e.Forwarded, e.ForwardedFrom = joinFilled("\n", e.Text, extras), true, m.Alias.value
	case e.Text != "" || len(e.Files) > 0:
		e.Forwarded = allQuoted(e.Text)
		if extras != "" {
			e.Quotes = append(e.Quotes, channel.Quote{Text: extras})
		}
	default: // Quotes without a word of the sender's are a forward.
		var texts, authors []string
		for _, q := range e.Quotes {
			texts, e.Files = append(texts, q.Text), append(e.Files, q.Files...)
			if !slices.Contains(authors, q.Author) {
				authors = append(authors, q.Author)
			}
		}
		e.Forwarded, e.ForwardedFrom = extras != "" || len(e.Quotes) > 0 || e.ReplyTo != "", joinFilled(", ", authors...)
		e.Text, e.Quotes = joinFilled("\n\n", append(texts, extras)...), nil
	}
}

func (r *reader) mentioned(m message, text string) bool {
	if len(m.Mentions.value) == 0 {
		return r.mention.MatchString(text)
	}
	return slices.ContainsFunc(m.Mentions.value, func(u user) bool { return u.ID == r.api.userID })
}
