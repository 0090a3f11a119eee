package scrub

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"strings"
)

// A loose match compares only letters and digits, in either case, and passes over all else. So
// it sees a value through markup, line breaks, quote marks and the gaps of a hex dump.
const (
	// minLoose is how many letters and digits a form needs for that. Shorter ones could be ordinary words.
	minLoose = 16
	// maxLoose is the longest value that is matched loosely, in bytes. It bounds the matcher's size.
	maxLoose = 4096
	// dumpDigits are the hex digits in a full line of a dump.
	dumpDigits = 32
)

// folded gives each ASCII letter in lower case, each digit as it is, and 0 for any other byte.
var folded = func() (all [256]byte) {
	for b := range byte('z' + 1) {
		if alnum.has(b) {
			all[b] = b | ' '
		}
	}
	return all
}()

func (m *matcher) insertLooseForms(value string) {
	if len(value) > maxLoose {
		return
	}
	insert := func(form string, least int) {
		var letters []byte
		for i := range len(form) {
			if c := folded[form[i]]; c != 0 {
				letters = append(letters, c)
			}
		}
		if len(letters) >= least {
			m.insert(string(letters), 0, 0)
		}
	}
	insert(value, minLoose)
	insert(hex.EncodeToString([]byte(value)), 2*MinLength)
	insert(fmt.Sprintf("%# x", value), minLoose)
	insert(fmt.Sprintf("%d", []byte(value)), minLoose)
	insert(swappedHex(value), minLoose)
	insert(swappedHex(value[1:]), minLoose)
	// PowerShell's base64 is of UTF-16.
	for _, plain := range []string{value, strings.Join(strings.Split(value, ""), "\x00")} {
		for shift := range 3 {
			form, _, _ := base64Form(plain, shift, base64.RawStdEncoding)
			insert(form, minLoose)
		}
	}
}

// swappedHex returns the whole 16-bit words of a value, as hexdump and od -x print them.
func swappedHex(value string) string {
	var swapped []byte
	for i := 0; i+1 < len(value); i += 2 {
		swapped = append(swapped, value[i+1], value[i])
	}
	return hex.EncodeToString(swapped)
}

// A line of a text ends at end. The part between from and to is matched.
type line struct {
	from, to, end int
	// dump means that it is a line of a hex dump, whose last column repeats the bytes as text.
	dump bool
}

// lineAt returns the line that begins at start, less its line number or offset.
func lineAt(text string, start int) line {
	s := text[start:]
	if n := strings.IndexByte(s, '\n'); n >= 0 {
		s = s[:n]
	}
	l := line{from: start, to: start + len(s), end: start + len(s)}
	indent := spaces(s)
	number := hexDigits(s[indent:])
	rest := s[indent+number:]
	switch isDecimal := number > 0 && digit.run(s[indent:]) == number; {
	case number >= 6 && number <= 16 && strings.HasPrefix(strings.TrimPrefix(rest, ":"), " "):
		l.from = l.end - len(strings.TrimPrefix(rest, ":"))
		if n := dumpLength(text[l.from:l.end]); n > 0 {
			l.to, l.dump = l.from+n, true
		}
	case number == 2 && len(rest) > 3 && rest[0] == ':' && rest[3] == ':': // bytes, as in 31:32:33
	case isDecimal && rest != "" && (rest[0] == '\t' || rest[0] == ':'):
		l.from = l.end - len(rest)
	}
	return l
}

// dumpLength returns how much of s is the groups of hex digits in a line of a dump.
func dumpLength(s string) (length int) {
	for digits := 0; digits < dumpDigits; {
		gap := spaces(s[length:])
		group := hexDigits(s[length+gap:])
		end := length + gap + group
		if gap == 0 || gap > 2 || group != 2 && group != 4 || end < len(s) && s[end] > ' ' {
			break
		}
		length, digits = end, digits+group
	}
	return length
}

func spaces(s string) int { return len(s) - len(strings.TrimLeft(s, " ")) }

func hexDigits(s string) int {
	_, digits := number(s, 16, 17) // more than any offset has
	return digits
}

// findLoose appends where the matcher's forms are among the letters and digits of text.
func (m *matcher) findLoose(text string, spans []Span) []Span {
	if len(m.nodes) <= 1 {
		return spans
	}
	var at int32
	var counted []Span // in letters and digits
	letters := 0
	for l := lineAt(text, 0); ; l = lineAt(text, l.end+1) {
		for i := l.from; i < l.to; i++ {
			if c := folded[text[i]]; c != 0 {
				letters++
				if at = m.step(at, c); m.nodes[at].ends.length > 0 {
					counted = joinOverlapping(counted, Span{letters - int(m.nodes[at].ends.length), letters})
				}
			}
		}
		if l.end == len(text) {
			break
		}
	}
	if len(counted) == 0 {
		return spans
	}
	return append(spans, placeLoose(text, counted)...)
}

// joinOverlapping keeps spans that only touch apart, as other text may stand between them.
func joinOverlapping(spans []Span, span Span) []Span {
	if n := len(spans); n > 0 && spans[n-1].End <= span.Start {
		return append(spans, span)
	}
	return join(spans, span)
}

// placeLoose turns spans of letters and digits into spans of text. In a dump they take whole lines.
func placeLoose(text string, spans []Span) []Span {
	l, passed := lineAt(text, 0), 0
	next := l.from
	// pass returns the place after that many letters and digits.
	pass := func(letters int) int {
		for passed < letters {
			if next == l.to {
				l = lineAt(text, l.end+1)
				next = l.from
				continue
			}
			if folded[text[next]] != 0 {
				passed++
			}
			next++
		}
		return next
	}
	for i, span := range spans {
		if spans[i].Start = pass(span.Start+1) - 1; l.dump {
			spans[i].Start = l.from + 1
		}
		if spans[i].End = pass(span.End); l.dump {
			spans[i].End = l.end
		}
	}
	return spans
}
