package markup

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"countersign/channel"
)

// Split cuts t into parts that each fit. Nil fits means one part; blank text gives none.
//
// A block, line or word is cut only if it would not fit a part of its own. Formatting
// carries over, and the pieces of a block, joined, are the block. There are two
// exceptions. A link or a format that leaves no room for text becomes plain text. And
// as no part is blank, white space too long to share a part with text is left out.
//
// A character that cannot fit is still returned, in a part that does not fit. If fits
// takes no text at all, that part is the whole of t.
func Split(t channel.Text, fits func(channel.Text) bool) []channel.Text {
	if !slices.ContainsFunc(t, hasContent) {
		return nil
	}
	if fits == nil || fits(t) || !fits(channel.Plain("x")) {
		return []channel.Text{t}
	}
	s := splitter{fits: fits}
	rest := slices.DeleteFunc(slices.Clone(t), func(b channel.Block) bool { return !hasContent(b) })
	for len(rest) > 0 {
		n := largest(len(rest), 1, func(n int) bool { return s.takes(rest[:n]...) })
		s.part, rest = append(s.part, rest[:n]...), rest[n:]
		switch {
		case len(rest) == 0:
		case len(s.part) > 0 && fits(rest[:1:1]):
			s.flush()
		default:
			s.cut(rest[0])
			rest = rest[1:]
		}
	}
	s.flush()
	return s.parts
}

type splitter struct {
	fits  func(channel.Text) bool
	parts []channel.Text
	part  channel.Text // being filled
}

func (s *splitter) takes(blocks ...channel.Block) bool {
	return s.fits(slices.Concat(s.part, channel.Text(blocks)))
}

func (s *splitter) flush() {
	if len(s.part) > 0 {
		s.parts, s.part = append(s.parts, s.part), nil
	}
}

// cut spreads a block over parts, and leaves the last one open.
func (s *splitter) cut(block channel.Block) {
	r := newRope(s.spellOutLongLinks(block))
	stripped := false
	for from := 0; from < r.contentEnd; {
		to := s.nextCut(r, from)
		if to == from {
			switch {
			case len(s.part) > 0:
				s.flush()
				continue
			case !stripped:
				r, from, stripped = newRope(channel.Plain(r.slice(from, len(r.text)).String())[0]), 0, true
				continue
			}
			_, size := utf8.DecodeRuneInString(r.text[from:])
			to += size
		}
		if piece := r.slice(from, to); hasContent(piece) {
			s.part = append(s.part, piece)
		}
		if from = to; from < len(r.text) {
			s.flush()
		}
	}
}

// nextCut returns where the piece that starts at from should end. It returns from if
// the current part should take nothing.
func (s *splitter) nextCut(r rope, from int) int {
	reach := s.reach(s.part, r, from)
	if reach == len(r.text) {
		return reach
	}
	ink := strings.IndexFunc(r.text[from:reach], isNonSpace)
	if ink < 0 {
		if len(s.part) > 0 {
			return from
		}
		return reach
	}
	// Both sides of a cut need something besides white space.
	ink += from
	_, size := utf8.DecodeLastRuneInString(r.text[:r.contentEnd])
	limit := min(reach, r.contentEnd-size)

	for _, ends := range []func(rune) bool{isNewline, isBreakingSpace} {
		at := lastBoundary(r.text, ink, limit, ends)
		if at < 0 && len(s.part) > 0 {
			at = from
		}
		if at >= 0 && s.fitsUpTo(ends, r, at) && (at == from || s.takes(r.slice(from, at))) {
			return at
		}
	}
	if at := lastBoundary(r.text, ink, limit, nil); at >= 0 && s.takes(r.slice(from, at)) {
		return at
	}
	if len(s.part) > 0 {
		return from
	}
	return reach
}

// fitsUpTo reports whether the line or word at from would fit a part of its own.
func (s *splitter) fitsUpTo(ends func(rune) bool, r rope, from int) bool {
	reach := s.reach(nil, r, from)
	next := strings.TrimLeftFunc(r.text[from:reach], unicode.IsSpace)
	return reach == len(r.text) || strings.ContainsFunc(next, ends)
}

// reach returns the end of the longest piece at from that fits after the blocks.
func (s *splitter) reach(after channel.Text, r rope, from int) int {
	const firstGuess = 64
	end := func(n int) int { return max(from, runeStart(r.text, from+n)) }
	return end(largest(len(r.text)-from, firstGuess, func(n int) bool {
		return end(n) == from || s.fits(append(slices.Clip(after), r.slice(from, end(n))))
	}))
}

// spellOutLongLinks turns a link into text where its address, repeated with every
// piece of the label, would take most of each part.
func (s *splitter) spellOutLongLinks(b channel.Block) channel.Block {
	if b.Kind == channel.CodeBlock {
		return b
	}
	var spans []channel.Span
	for rest := b.Spans; len(rest) > 0; {
		link, n := rest[0].Link, 1
		for n < len(rest) && rest[n].Link == link {
			n++
		}
		run := channel.Block{Kind: b.Kind, Spans: rest[:n]}
		rest = rest[n:]
		if link == "" || s.leavesRoom(run, link) {
			spans = append(spans, run.Spans...)
			continue
		}
		for _, span := range run.Spans {
			spans = append(spans, channel.Span{Text: span.Text, Style: span.Style})
		}
		if newRope(run).text != link {
			spans = append(spans, channel.Span{Text: " (" + link + ")"})
		}
	}
	b.Spans = spans
	return b
}

func (s *splitter) leavesRoom(run channel.Block, link string) bool {
	label := newRope(run)
	sample := runeStart(label.text, min(len(label.text), len(link)))
	return !isBlank(label.text) && s.fits(channel.Text{label.slice(0, sample)})
}

// largest returns the largest n up to limit for which ok holds, or 0. It searches
// upwards from guess, so that the work depends on the answer and not on the limit.
func largest(limit, guess int, ok func(n int) bool) int {
	good, bad := 0, min(guess, limit)
	for ok(bad) {
		if bad == limit {
			return limit
		}
		good, bad = bad, min(2*bad, limit)
	}
	for bad-good > 1 {
		if mid := (good + bad) / 2; ok(mid) {
			good = mid
		} else {
			bad = mid
		}
	}
	return good
}
