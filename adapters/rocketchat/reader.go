package rocketchat

import (
	"context"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"countersign/channel"
)

const (
	maxAuthors = 10_000
	// lookupTimeout bounds one batch's look-ups of who wrote a thread's root or a quote.
	lookupTimeout = 10 * time.Second
)

var (
	// leadingQuote is what a client puts in front of a reply or a forward.
	leadingQuote = regexp.MustCompile(`^\[\s*\]\((\S+?)\)\s*`)
	namedCommand = regexp.MustCompile(`^([!/]\w+)@([\w.-]+)(\s|$)`)
)

// A reader makes events of messages.
type reader struct {
	api   *client
	rooms *directory
	me    user
	// mention finds the bot's name anywhere, and leadingMention in front.
	mention, leadingMention *regexp.Regexp
	own                     map[string]bool // whether the bot wrote the message with that id
}

func newReader(api *client, rooms *directory, me user) *reader {
	name := `@(?i:` + regexp.QuoteMeta(me.Username) + `)`
	return &reader{
		api: api, rooms: rooms, me: me, own: map[string]bool{},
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
	return m.ID != "" && m.System == "" && m.Sender.ID != "" && m.Sender.ID != r.api.userID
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

// botWrote reports whether the bot wrote the message, as far as can be found out.
func (r *reader) botWrote(ctx context.Context, id string) bool {
	if own, known := r.own[id]; known || id == "" {
		return own
	}
	m, err := r.api.message(ctx, id)
	if err != nil {
		return false
	}
	r.noteAuthor(id, m != nil && m.Sender.ID == r.api.userID)
	return r.own[id]
}

func (r *reader) events(ctx context.Context, messages []message) []channel.Event {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	var events []channel.Event
	for _, m := range messages {
		if e, ok := r.event(m); ok {
			e.Addressed = e.Addressed || r.botWrote(ctx, m.Thread) || r.botWrote(ctx, e.ReplyTo)
			events = append(events, e)
		}
	}
	return events
}

func (r *reader) event(m message) (channel.Event, bool) {
	e := channel.Event{
		ID: m.ID, Kind: channel.Posted, Account: m.Sender.ID,
		Place:  channel.Place{Chat: m.Room, Thread: m.Thread},
		Ref:    channel.Ref{Chat: m.Room, ID: m.ID},
		SentAt: m.Sent.time(), Edited: m.edited(), Files: filesOf(m),
	}
	if r.rooms.aloneWith(m.Room, m.Sender.ID) {
		e.Place.Chat, e.Place.Direct = m.Sender.ID, true
	}
	text := m.Text
	if attached := m.Attachments.value; text == "" && len(e.Files) > 0 && len(attached) > 0 {
		text = attached[0].Description
	}
	text, e.ReplyTo = cutQuotes(text)
	e.Addressed = e.Place.Direct || r.mentioned(m, text)
	text = r.leadingMention.ReplaceAllString(text, "")
	if c := namedCommand.FindStringSubmatch(text); c != nil {
		if !strings.EqualFold(c[2], r.me.Username) {
			return e, false
		}
		text, e.Addressed = c[1]+c[3]+text[len(c[0]):], true
	}
	e.Text = text
	switch {
	case text == "" && len(e.Files) == 0:
		e.Text = attachedText(m)
		e.Forwarded = e.Text != "" || e.ReplyTo != ""
	case text != "":
		e.Forwarded = !slices.ContainsFunc(strings.Split(text, "\n"), func(line string) bool {
			return strings.TrimSpace(line) != "" && !strings.HasPrefix(line, ">")
		})
	}
	return e, true
}

func (r *reader) mentioned(m message, text string) bool {
	if len(m.Mentions.value) == 0 {
		return r.mention.MatchString(text)
	}
	return slices.ContainsFunc(m.Mentions.value, func(u user) bool { return u.ID == r.api.userID })
}

// cutQuotes removes the quotes in front of text, and returns the first one's message id.
func cutQuotes(text string) (rest, quoted string) {
	rest = strings.TrimSpace(text)
	for {
		q := leadingQuote.FindStringSubmatch(rest)
		if q == nil {
			return rest, quoted
		}
		link, err := url.Parse(q[1])
		if err != nil || link.Query().Get("msg") == "" {
			return rest, quoted
		}
		if quoted == "" {
			quoted = link.Query().Get("msg")
		}
		rest = rest[len(q[0]):]
	}
}

func attachedText(m message) string {
	var parts []string
	for _, a := range m.Attachments.value {
		if text, _ := cutQuotes(a.Text); text != "" {
			parts = append(parts, text)
		}
	}
	return strings.Join(parts, "\n\n")
}

// filesOf lists the uploads of m, without the thumbnails that the server adds.
func filesOf(m message) []channel.Attachment {
	var files []channel.Attachment
	var originals []upload
	for _, f := range append([]upload{m.File.value}, m.Files.value...) {
		repeats := slices.ContainsFunc(originals, func(o upload) bool {
			thumbnail := strings.HasPrefix(o.Type, "image/") && f.Group == "" && (f.Name == o.Name || f.Name == "thumb-"+o.Name)
			return o.ID == f.ID || thumbnail
		})
		if f.ID != "" && f.Group != "thumb" && !repeats {
			originals = append(originals, f)
			files = append(files, channel.Attachment{ID: f.ID, Name: f.Name, Type: f.Type, Size: f.Size})
		}
	}
	return files
}
