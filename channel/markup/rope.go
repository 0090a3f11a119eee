package markup

import (
	"sort"
	"strings"
	"unicode"
	"unicode/utf8"

	"countersign/channel"
)

// A rope is a block addressed by byte offsets into its text.
type rope struct {
	block      channel.Block
	text       string
	ends       []int // of each span
	contentEnd int   // only white space follows
}

func newRope(b channel.Block) rope {
	var text strings.Builder
	ends := make([]int, len(b.Spans))
	for i, s := range b.Spans {
		text.WriteString(s.Text)
		ends[i] = text.Len()
	}
	return rope{b, text.String(), ends, len(strings.TrimRightFunc(text.String(), unicode.IsSpace))}
}

func (r rope) slice(from, to int) channel.Block {
	piece := channel.Block{Kind: r.block.Kind, Language: r.block.Language}
	for i := sort.SearchInts(r.ends, from+1); from < to; i++ {
		span, end := r.block.Spans[i], min(to, r.ends[i])
		if span.Text == span.Link && end-from < len(span.Text) {
			span.Link = "" // the pieces spell the address out already
		}
		if span.Text = r.text[from:end]; span.Text != "" {
			piece.Spans = append(piece.Spans, span)
		}
		from = end
	}
	return piece
}

// runeStart moves i back to the start of the rune that it points into.
func runeStart(s string, i int) int {
	for j := i; j < len(s) && j >= 0 && j > i-utf8.UTFMax; j-- {
		if utf8.RuneStart(s[j]) {
			return j
		}
	}
	return i
}

// lastBoundary returns the last offset in (after, limit] that lies between two
// characters as a reader sees them, or -1. Unless ends is nil, it must accept the rune
// before the offset.
func lastBoundary(s string, after, limit int, ends func(rune) bool) int {
	for at := limit; at > after; {
		before, size := utf8.DecodeLastRuneInString(s[:at])
		next, _ := utf8.DecodeRuneInString(s[at:])
		if (ends == nil || ends(before)) && !joins(before, next) && !insideFlag(s[after:at], next) {
			return at
		}
		at -= size
	}
	return -1
}

func joins(before, next rune) bool {
	switch before {
	case '\n':
		return false
	case '\r':
		return next == '\n'
	}
	return before == joiner || next == joiner || next == nonJoiner || unicode.IsMark(next) ||
		0x1F3FB <= next && next <= 0x1F3FF || // skin tones
		0xE0020 <= next && next <= 0xE007F || // tags of a region's flag
		0x1160 <= next && next <= 0x11FF // vowels and finals of a Hangul syllable
}

// insideFlag reports whether next is the second of a pair of regional indicators.
func insideFlag(before string, next rune) bool {
	const indicatorBytes = 4
	isIndicator := func(r rune) bool { return unicode.Is(unicode.Regional_Indicator, r) }
	return isIndicator(next) && (len(before)-len(strings.TrimRightFunc(before, isIndicator)))/indicatorBytes%2 == 1
}

func isNewline(r rune) bool { return r == '\n' }

func isBreakingSpace(r rune) bool {
	return unicode.IsSpace(r) && r != '\u00A0' && r != '\u2007' && r != '\u202F'
}
