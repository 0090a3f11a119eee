// Package rendered reads a snapshot of a page as a person sees it: its text, its controls and its forms.
package rendered

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/domsnapshot"

	"countersign/store"
	"countersign/store/text"
)

const (
	// mostNodes limits the elements and texts of a page and its frames.
	mostNodes = 300_000
	// maxBytes limits its texts and attributes, and again what is made of them. A snapshot holds equal
	// texts once, so its own size says little.
	maxBytes = 32 << 20
)

var errTooLarge = fmt.Errorf("the page has over %d elements and texts, or over %d MiB of them, which is the limit; use web_fetch, or a shorter page", mostNodes, maxBytes>>20)

// A Page is one snapshot. All that it holds is foreign text.
type Page struct {
	URL, Title string
	// Controls are those that can be seen, in order.
	Controls []*Control

	spans []span
	// fields are all that have a value, and buttons all that send a form, seen or not.
	fields  []*Control
	buttons []*node
	nodes   map[cdp.BackendNodeID]*node
	mask    func(string) string
	// masked means that a text was masked before it was shortened, and size counts the bytes that have been made.
	masked bool
	size   int
}

// A span is a piece of the page's text, or a control.
type span struct {
	text    string
	control *Control
	// fixed, if set, is what the text stands for, which does not change as time passes.
	fixed string
	// margin is the header, footer, navigation or timer that it lies in, if any.
	margin *node
}

// Read takes a snapshot with [Styles]. mask is applied to a text before it is shortened.
func Read(snapshot domsnapshot.CaptureSnapshotResult, mask func(string) string) (p *Page, err error) {
	return p, store.CatchPanic(func() error {
		if nodes, bytes := measure(snapshot); nodes > mostNodes || bytes > maxBytes {
			return errTooLarge
		}
		all := build(snapshot)
		p = &Page{URL: all[0].doc.url, nodes: map[cdp.BackendNodeID]*node{}, mask: mask}
		if title := snapshot.Documents[0].Title; title >= 0 {
			p.Title = p.clip(snapshot.Strings[title])
		}
		for _, n := range all {
			p.nodes[n.id] = n
		}
		classify(all)
		w := writer{Page: p, controls: p.addFields(all), atLineStart: true}
		if w.write(all[0], context{}); p.size > maxBytes {
			return errTooLarge
		}
		return nil
	})
}

// Text returns the page as lines, with each control as show words it.
func (p *Page) Text(show func(*Control) string) string {
	var out strings.Builder
	for _, s := range p.spans {
		if s.control != nil {
			out.WriteString(show(s.control))
		} else {
			out.WriteString(s.text)
		}
	}
	return p.mask(strings.TrimSpace(out.String()))
}

// ShowsSecret reports whether a picture of the page could show something that its text has masked.
func (p *Page) ShowsSecret() bool {
	var out strings.Builder
	for _, s := range p.spans {
		if out.WriteString(s.text); s.control != nil {
			c := s.control
			fmt.Fprintln(&out, "", c.Value, c.node.attributes["placeholder"], strings.Join(c.Options, " "))
		}
	}
	return p.masked || p.mask(out.String()) != out.String()
}

var timeAgo = text.Pattern(`(?i)\b(\d+ ?[a-z]{1,7}|(a|an|a few|less than a) [a-z]{3,7}) ago\b|\bjust now\b`)

// Essence returns what must stay the same for a click on a control to mean the same. It is all of the page's text but
// for what changes by itself: the words for how long ago something was, and the numbers in a header, footer,
// navigation or timer that the control is not in.
func (p *Page) Essence(c *Control) string {
	var out strings.Builder
	for _, s := range p.spans {
		words := s.text
		switch {
		case s.fixed != "":
			words = s.fixed
		case s.control != nil:
			words = " " + s.control.Name + " " + s.control.Value + " "
		}
		if s.margin != nil && s.margin != c.margin {
			words = strings.Join(strings.FieldsFunc(words, func(r rune) bool { return !unicode.IsLetter(r) }), " ") + " "
		}
		out.WriteString(words)
	}
	return timeAgo().ReplaceAllString(squeeze(p.Title+" "+out.String()), "ago")
}

// Covers reports whether a click on the node is one on the control.
func (p *Page) Covers(c *Control, hit cdp.BackendNodeID) bool {
	for at := p.nodes[hit]; at != nil; at = at.parent {
		if at.id == c.Node || at == at.doc.labels[c.node] {
			return true
		}
		if at.kind != "" && at.kind != Clickable {
			return false
		}
	}
	return false
}

// AsksPassword reports whether a field for a password can be seen.
func (p *Page) AsksPassword() bool {
	return slices.ContainsFunc(p.Controls, func(c *Control) bool { return c.Kind == Password })
}

// squeeze makes one space of each run of white space, and drops it at both ends.
func squeeze(s string) string { return strings.Join(strings.Fields(s), " ") }
