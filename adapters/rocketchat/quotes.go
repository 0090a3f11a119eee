package rocketchat

import (
	"context"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"countersign/channel"
)

// maxQuotes is how many of the messages that one message points at are read.
const maxQuotes = 8

var (
	// leadingQuote is what a client puts in front of a reply or a forward.
	leadingQuote = regexp.MustCompile(`^\[\s*\]\((\S+?)\)\s*`)
	webAddress   = regexp.MustCompile(`https?://[^\s<>()\[\]|]*[\w/]`)
)

// linkedMessage returns the id of the message that a permalink leads to, or "".
func linkedMessage(link string) string {
	u, err := url.Parse(link)
	if err != nil {
		return ""
	}
	return u.Query().Get("msg")
}

// cutQuotes removes the quotes in front of text, and returns their messages' ids.
func cutQuotes(text string) (rest string, quoted []string) {
	rest = strings.TrimSpace(text)
	for {
		q := leadingQuote.FindStringSubmatch(rest)
		if q == nil || linkedMessage(q[1]) == "" {
			return rest, quoted
		}
		rest, quoted = rest[len(q[0]):], append(quoted, linkedMessage(q[1]))
	}
}

// pointedAt returns the ids of the messages that m quotes or links to, each once and one more than maxQuotes at most.
func (r *reader) pointedAt(m message) []string {
	text, found := cutQuotes(m.words())
	for _, link := range webAddress.FindAllString(text, -1) {
		if strings.HasPrefix(link, r.api.base+"/") {
			found = append(found, linkedMessage(link))
		}
	}
	// The server may know itself by another address than ours. Its attachments then show which links lead to it.
	for _, a := range m.Attachments.value {
		found = append(found, a.quotes())
	}
	var ids []string
	for _, id := range found {
		if id != "" && len(ids) <= maxQuotes && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids
}

// quotes returns what m points at, and names what of it could not be read. The bot may see rooms that the sender
// may not, so a message that is looked up counts only in m's own room. For any other there is
// just the attachment, which the server makes with the sender's access, and which a sender can also forge.
func (r *reader) quotes(ctx context.Context, m message, lookUp bool) (quotes []channel.Quote, unread string) {
	for i, id := range r.pointedAt(m) {
		if i == maxQuotes {
			return quotes, "some of the quoted messages"
		}
		var original *message
		if lookUp {
			original, _ = r.lookUp(ctx, id)
		}
		var q channel.Quote
		if original != nil && original.Room == m.Room && original.ordinary() {
			q = quoteOf(*original, r.api.userID)
		} else if at := slices.IndexFunc(m.Attachments.value, func(a attached) bool { return a.quotes() == id }); at >= 0 {
			a := m.Attachments.value[at]
			q = channel.Quote{Author: a.Author, Text: a.body(maxQuoteDepth)}
			if slices.ContainsFunc(a.Attachments, attached.isFile) {
				unread = "a file in a quoted message"
			}
		}
		if q.Text == "" && len(q.Files) == 0 {
			unread = "a quoted message"
			continue
		}
		quotes = append(quotes, q)
	}
	return quotes, unread
}

// quoteOf returns a message that the server has handed over as it reads to someone in its room.
func quoteOf(m message, botID string) channel.Quote {
	words, _ := cutQuotes(m.words())
	if m.Sender.ID == botID {
		// The bot attaches nothing but buttons and files, and its gaps are no part of what it said.
		m.Attachments.value, words = nil, strings.ReplaceAll(words, gap, "")
	}
	others := []string{m.extras()}
	for _, a := range m.Attachments.value {
		if a.quotes() != "" {
			others = append(others, a.readable(maxQuoteDepth))
		}
	}
	foreign := bounded(joinFilled("\n", others...))
	q := channel.Quote{
		Ref: channel.Ref{Chat: m.Room, ID: m.ID}, Author: m.author(), Text: joinFilled("\n", words, foreign), Files: filesOf(m),
	}
	if foreign == "" && !m.relayed() && !allQuoted(words) && (!m.edited() || m.editedBySender()) {
		q.Account = m.Sender.ID
	}
	return q
}
