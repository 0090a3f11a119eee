package scrub

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"net/url"
	"strconv"
	"strings"
)

// neverMasked are never masked, although a value may be a part of them, such as "secret".
const neverMasked = quotedMask + " {{secret:"

// A matcher finds all forms of the known values in one pass (Aho-Corasick). It never
// changes once it is built.
type matcher struct {
	nodes        []node // the root is 0
	fromRoot     [256]int32
	longestValue int
	longestForm  int
	// loose holds the forms that are matched by their letters and digits alone.
	loose *matcher
}

type node struct {
	child, sibling int32
	// fallback is the node of the longest proper suffix.
	fallback int32
	label    byte
	ends     match // the longest form that ends here
}

type match struct {
	length int32
	// before and after are 1 where the next base64 character holds some bits of the value.
	before, after uint8
}

func newMatcher(values map[string]struct{}) *matcher {
	m := &matcher{nodes: make([]node, 1), loose: &matcher{nodes: make([]node, 1)}}
	for value := range values {
		m.longestValue = max(m.longestValue, len(value))
		m.insertForms(value)
		// Headers and many parsers trim what they are given.
		if trimmed := strings.TrimSpace(value); trimmed != value && len(trimmed) >= MinLength {
			m.insertForms(trimmed)
		}
	}
	m.linkFallbacks()
	m.loose.linkFallbacks()
	return m
}

func (m *matcher) linkFallbacks() {
	for queue := []int32{0}; len(queue) > 0; queue = queue[1:] {
		parent := queue[0]
		for at := m.nodes[parent].child; at != 0; at = m.nodes[at].sibling {
			n := &m.nodes[at]
			if parent != 0 {
				n.fallback = m.step(m.nodes[parent].fallback, n.label)
			}
			if n.ends.length == 0 {
				n.ends = m.nodes[n.fallback].ends
			}
			queue = append(queue, at)
		}
	}
}

// insertForms includes the usual escaped forms, although the text is read unescaped too.
// That finds a value that was escaped twice, as JSON in a log line is.
func (m *matcher) insertForms(value string) {
	asJSON, _ := json.Marshal(value) // a string always encodes
	asGo, asHex := strconv.Quote(value), hex.EncodeToString([]byte(value))
	for _, form := range []string{
		value, strings.ReplaceAll(value, " ", "+"), url.QueryEscape(value), url.PathEscape(value),
		string(asJSON[1 : len(asJSON)-1]), asGo[1 : len(asGo)-1], asHex, strings.ToUpper(asHex),
	} {
		if !strings.Contains(neverMasked, form) {
			m.insert(form, 0, 0)
		}
	}
	for _, alphabet := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		for shift := range 3 {
			m.insert(base64Form(value, shift, alphabet))
		}
	}
	m.loose.insertLooseForms(value)
}

// base64Form returns the characters that stand for the value alone when shift bytes come before it.
// Before and after are as in [match].
func base64Form(value string, shift int, alphabet *base64.Encoding) (form string, before, after uint8) {
	encoded := alphabet.EncodeToString(append(make([]byte, shift), value...))
	first, last := 8*shift, 8*(shift+len(value)) // in bits, of which a character holds 6
	return encoded[(first+5)/6 : last/6], uint8(min(first%6, 1)), uint8(min(last%6, 1))
}

func (m *matcher) insert(form string, before, after uint8) {
	m.longestForm = max(m.longestForm, len(form))
	var at int32
	for i := range len(form) {
		next := m.child(at, form[i])
		if next == 0 {
			next = int32(len(m.nodes))
			m.nodes = append(m.nodes, node{label: form[i], sibling: m.nodes[at].child})
			m.nodes[at].child = next
			if at == 0 {
				m.fromRoot[form[i]] = next
			}
		}
		at = next
	}
	ends := &m.nodes[at].ends
	*ends = match{int32(len(form)), ends.before | before, ends.after | after}
}

func (m *matcher) child(at int32, label byte) int32 {
	for at = m.nodes[at].child; at != 0 && m.nodes[at].label != label; {
		at = m.nodes[at].sibling
	}
	return at
}

func (m *matcher) step(at int32, label byte) int32 {
	for ; at != 0; at = m.nodes[at].fallback {
		if next := m.child(at, label); next != 0 {
			return next
		}
	}
	return m.fromRoot[label]
}

// find returns where known values are in text, in no order.
func (m *matcher) find(text string) (spans []Span) {
	if len(m.nodes) <= 1 {
		return nil
	}
	var at int32
	for i := range len(text) {
		if at = m.step(at, text[i]); m.nodes[at].ends.length > 0 {
			spans = join(spans, m.nodes[at].ends.span(text, i+1))
		}
	}
	for i := range len(escapeLeads) {
		if strings.IndexByte(text, escapeLeads[i]) >= 0 {
			spans = append(spans, m.findEscaped(text, escapeLeads[i])...)
		}
	}
	return m.loose.findLoose(text, m.findWrapped(text, spans))
}

func (m *matcher) findEscaped(text string, lead byte) []Span {
	var at int32
	var spans []Span
	nextEscape := -1
	for r := (unescaper{text: text, lead: lead}); r.raw < len(text); {
		// What matches without an escape has been found already, so only the text near one is read.
		if at == 0 && r.raw > nextEscape {
			if nextEscape = r.nextEscape(); nextEscape < 0 {
				break
			}
			skipped := max(0, nextEscape-m.longestForm-r.raw)
			r.raw, r.plain = r.raw+skipped, r.plain+skipped
		}
		plain, n := r.next()
		for i, b := range plain[:n] {
			at = m.step(at, b)
			if found := m.nodes[at].ends; found.length > 0 {
				end := r.plain - n + i + 1
				span := Span{end - int(found.length) - int(found.before), end}
				if r.raw < len(text) && base64Char.has(text[r.raw]) {
					span.End += int(found.after)
				}
				spans = join(spans, span)
			}
		}
	}
	r := unescaper{text: text, lead: lead}
	for i, span := range spans {
		spans[i].Start = r.seek(span.Start)
		spans[i].End = r.seek(span.End)
	}
	return spans
}

func (found match) span(text string, end int) Span {
	span := Span{end - int(found.length), end}
	if span.Start > 0 && base64Char.has(text[span.Start-1]) {
		span.Start -= int(found.before)
	}
	if end < len(text) && base64Char.has(text[end]) {
		span.End += int(found.after)
	}
	return span
}
