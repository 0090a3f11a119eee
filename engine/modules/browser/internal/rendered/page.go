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

// MaxNodes limits the elements and texts of a page and its frames.
const MaxNodes = 300_000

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
	var count int
	for _, d := range snapshot.Documents {
		if d != nil && d.Nodes != nil {
			count += len(d.Nodes.ParentIndex)
		}
	}
	if count > MaxNodes {
		return nil, fmt.Errorf("the page has more than %d elements and texts, which is the limit; use web_fetch, or a shorter page", MaxNodes)
	}
	return p, store.CatchPanic(func() error {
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
		w.write(all[0], context{})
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

// Shows reports whether something that can be seen on the page passes the test, which is given text that has not been masked.
func (p *Page) Shows(test func(string) bool) bool {
	var out strings.Builder
	for _, s := range p.spans {
		if out.WriteString(s.text); s.control != nil {
			fmt.Fprintf(&out, " %s %s ", s.control.seen, s.control.Value)
		}
	}
	return test(out.String())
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
			words = " " + s.control.Name + " "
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
