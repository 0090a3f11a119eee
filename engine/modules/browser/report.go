package browser

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"countersign/engine/internal/weburl"
	"countersign/engine/modules/browser/internal/egress"
	"countersign/engine/tool"
	"countersign/store/text"
)

const (
	// partBytes leaves room for the heading and the notes below the engine's cap on a result.
	partBytes = 20_000
	// mostMisses are named in one result. A note quotes so many characters of an address or of a page's words.
	mostMisses   = 8
	longestQuote = 300
)

// An outcome is what has come of loading a page or acting on it.
type outcome struct {
	// failure is in our own words, and empty after a success.
	failure string
	// noPage means that no document has come. refused then says why, unless it was a download.
	noPage  bool
	refused error
	// status is the document's, if it is known.
	status             int
	unsettled, expired bool
	log                egress.Log
	// question is one of the page's that stopped a click.
	question string
	// notes are sentences for the model, which may quote the page.
	notes []string
}

// report gives the model an outcome and the first part of the page as it is now.
func (c *call) report(ctx context.Context, s *session, o outcome) (tool.Result, error) {
	p, err := c.look(ctx, s)
	if err != nil {
		return tool.Result{}, err
	}
	saved, lost := c.saveDownloads(ctx, s)
	if lost && o.noPage { // beside a page, a download is not what the call was for
		o.failure = "its download was not saved"
	}
	notes := slices.Concat(o.notes, saved, s.dialogNotes(), s.missNotes(o.log.Misses))
	if o.noPage {
		s.open = openPage{}
		return s.withoutPage(o, notes, saved != nil)
	}
	if o.unsettled {
		notes = append(notes, "The page is still loading or changing. browser_read shows it again.")
	}
	if at, err := weburl.Parse(p.URL); err == nil && s.login.ID == "" {
		if login, _ := loginAt(c.DB, c.Agent, at.Origin()); login.ID != "" { // it is only a hint
			notes = append(notes, "Another site led here, so the login was not used. browser_open uses it.")
		}
	}
	if s.open.text = p.Text(s.describe); s.open.document.Failed || o.expired {
		s.open.text = ""
	}
	result, err := s.part(0, notes)
	result.Failure = o.failure
	return result, err
}

// withoutPage reports an address that has given a download, or nothing.
func (s *session) withoutPage(o outcome, notes []string, downloaded bool) (tool.Result, error) {
	result := tool.Result{Text: s.mask(strings.Join(notes, "\n")), Source: "the site " + s.origin, Failure: o.failure, Page: true}
	switch {
	case o.failure != "" || downloaded:
	case errors.Is(o.refused, egress.ErrOutside): // this is no failure, so that the address counts as given
	case o.refused != nil && len(o.log.Misses) == 1 && tool.IsBoundary(o.refused):
		return tool.Result{}, fmt.Errorf("the page was not opened: %w", o.refused)
	case o.refused != nil:
		result.Failure = "the page was not opened: " + o.refused.Error()
	default:
		result.Failure = "the server sent no page"
	}
	return result, nil
}

// source makes a result foreign. It is no bare address, which trusted_hosts could exempt: any page can hold another's frame or script.
func (s *session) source() string { return "the page " + s.shownAddress(s.open.document.URL) }

// shownAddress leaves out the query, which often holds a key.
func (s *session) shownAddress(address string) string {
	at, err := weburl.Parse(s.mask(address))
	if err != nil {
		return "of " + s.origin
	}
	return at.Source()
}

// freshness has no date, as a page's scripts can show data of any age.
func (s *session) freshness() tool.Freshness {
	return tool.Freshness{Source: s.shownAddress(s.open.document.URL)}
}

func (s *session) heading() string {
	// Unlike people, the model gets the query too, which tells it where it is.
	heading := tool.Freshness{Source: text.Shorten(s.mask(s.open.document.URL), 500)}.Lines()
	if title := s.open.page.Title; title != "" {
		heading += "title: " + title + "\n"
	}
	return heading
}

var linkRef = text.Pattern(`\[(e\d+) link`)

// part returns the piece of the page's text that starts at offset.
func (s *session) part(offset int, notes []string) (tool.Result, error) {
	whole := s.open.text
	if offset > len(whole) {
		return tool.Result{}, fmt.Errorf("offset %d is past the end of the page; use 0 to %d", offset, len(whole))
	}
	for offset < len(whole) && !utf8.RuneStart(whole[offset]) {
		offset++
	}
	piece, foot := text.Clip(whole[offset:], partBytes), ""
	if whole == "" {
		foot = "[The page has no text.]"
	} else if offset+len(piece) < len(whole) {
		if i := strings.LastIndexByte(piece, '\n'); i > partBytes/2 {
			piece = piece[:i+1]
		}
		end := offset + len(piece)
		foot = fmt.Sprintf("\n[Bytes %d to %d of %d. For more, call browser_read with offset %d.]", offset, end, len(whole), end)
	}
	head := s.heading()
	for _, note := range notes {
		head += "[" + s.mask(note) + "]\n"
	}
	result := tool.Result{Text: head + "\n" + piece + foot, Source: s.source(), Freshness: s.freshness(), Page: true}
	shown := map[string]bool{}
	for _, match := range linkRef().FindAllStringSubmatch(piece, -1) {
		shown[match[1]] = true
	}
	for _, c := range s.open.page.Controls {
		if c.Href != "" && shown[s.open.refOf(c)] && !s.holdsSecret(c.Href) {
			result.Links = append(result.Links, c.Href)
		}
	}
	return result, nil
}

// quote gives a page's words on one line, masked and shortened.
func (s *session) quote(words string) string {
	return "“" + text.Line(s.mask(words), longestQuote) + "”"
}

func (s *session) dialogNotes() (notes []string) {
	for _, d := range s.browser.TakeDialogs() {
		switch {
		case d.Accepted && !d.Asks:
			notes = append(notes, "The page said "+s.quote(d.Text)+".")
		case d.Accepted:
			notes = append(notes, "The page asked "+s.quote(d.Text)+", and the answer was OK.")
		default:
			notes = append(notes, "The page asked "+s.quote(d.Text)+", and the answer was Cancel.")
		}
	}
	return notes
}

// missNotes says what the page has asked for and not got, documents first.
func (s *session) missNotes(misses []egress.Miss) (notes []string) {
	isDocument := func(m egress.Miss) bool { return m.Document }
	documents := slices.DeleteFunc(slices.Clone(misses), func(m egress.Miss) bool { return !isDocument(m) })
	misses = slices.Concat(documents, slices.DeleteFunc(slices.Clone(misses), isDocument))
	for _, m := range misses[:min(len(misses), mostMisses)] {
		address := m.To.Origin() + m.To.URL.EscapedPath()
		if m.Document {
			address = m.To.URL.String()
		}
		notes = append(notes, fmt.Sprintf("The page did not get %s %s because %v.", m.Method, text.Shorten(s.mask(address), longestQuote), m.Why))
	}
	if more := len(misses) - len(notes); more > 0 {
		notes = append(notes, fmt.Sprintf("It did not get at least %d more.", more))
	}
	if slices.ContainsFunc(misses, func(m egress.Miss) bool { return errors.Is(m.Why, egress.ErrUnasked) && !m.Document }) {
		notes = append(notes, "So it may be incomplete. If such a request only reads, the operator can list its address in browser.read_only.")
	}
	return notes
}
