// Package outside finds the values in a call's arguments that were copied from foreign text.
//
// What it finds helps the person who decides. It decides nothing itself, as a value can be disguised.
package outside

import (
	"slices"
	"strings"

	"countersign/approvals"
	"countersign/engine/internal/taint"
)

// mostValues is how many values are named for one call.
const mostValues = 12

// Values returns the distinctive values in args that stand in one of the passages, and not in the
// words of a person or the operator. Each has the first passage that holds it as its source.
func Values(args []byte, passages []taint.Passage, ownWords []string) (values []approvals.OutsideValue) {
	candidates := candidatesIn(args)
	if len(candidates) == 0 || len(passages) == 0 {
		return nil
	}
	s := search{own: newDocument(strings.Join(ownWords, "\n")), passages: passages}
	for _, p := range passages {
		s.foreign = append(s.foreign, newDocument(p.Text))
	}
	for _, c := range candidates {
		v, found := s.trace(c)
		if !found || slices.ContainsFunc(values, func(other approvals.OutsideValue) bool { return other.Value == v.Value }) {
			continue
		}
		if values = append(values, v); len(values) == mostValues {
			break
		}
	}
	return values
}

type search struct {
	own      document
	passages []taint.Passage
	// foreign has a document for each passage.
	foreign []document
}

// trace looks for a value, and for a link then for its host: a model adds a scheme, and puts what it leaks into the path.
func (s search) trace(c candidate) (approvals.OutsideValue, bool) {
	bare := c.text
	if _, rest, hasScheme := strings.Cut(c.text, "://"); hasScheme {
		bare = rest
	}
	for _, form := range [][2]string{{c.text, strings.TrimPrefix(strings.TrimSuffix(bare, "/"), "www.")}, {c.host, c.host}} {
		shown, sought := form[0], form[1]
		if sought == "" {
			break
		}
		if _, _, isOwn := s.own.find(sought, c.kind); isOwn {
			break
		}
		for i, d := range s.foreign {
			if start, end, found := d.find(sought, c.kind); found {
				return approvals.OutsideValue{Value: shown, Source: s.passages[i].Source, Quote: d.quote(start, end)}, true
			}
		}
	}
	return approvals.OutsideValue{}, false
}
