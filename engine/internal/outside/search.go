package outside

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A document is a text in the forms in which values are looked for.
type document struct {
	// lowered has the same offsets as shown.
	shown, lowered string
	// compact is lowered without the spaces and hyphens that people put into long numbers.
	compact string
}

func newDocument(content string) document {
	shown := readable(content)
	lowered := lower(shown)
	return document{shown: shown, lowered: lowered, compact: compacted(lowered)}
}

var jsonEscape = regexp.MustCompile(`\\(?:u[0-9a-fA-F]{4}|[nrt"/\\])`)

// readable returns a text as a model reads it: without JSON's escapes, and without invisible characters.
func readable(content string) string {
	content = jsonEscape.ReplaceAllStringFunc(content, func(escape string) string {
		if plain, err := strconv.Unquote(`"` + escape + `"`); err == nil {
			return plain
		}
		return escape[1:]
	})
	return strings.Map(func(r rune) rune {
		if r >= utf8.RuneSelf && unicode.Is(unicode.Cf, r) {
			return -1
		}
		return r
	}, content)
}

// lower leaves those few letters as they are whose small form has another length.
func lower(content string) string {
	return strings.Map(func(r rune) rune {
		if small := unicode.ToLower(r); utf8.RuneLen(small) == utf8.RuneLen(r) {
			return small
		}
		return r
	}, content)
}

func isSpacer(r rune) bool { return r == ' ' || r == '-' }

func compacted(content string) string {
	return strings.Map(func(r rune) rune {
		if isSpacer(r) {
			return -1
		}
		return r
	}, content)
}

const (
	// shortestSpaced is the least length of a number that is found however it is grouped.
	shortestSpaced = 9
	// mostTries limits the places in one text at which a value turns out to be part of a longer one.
	mostTries = 200
)

// find returns where the value first stands on its own, in any letter case.
func (d document) find(value string, k kind) (start, end int, found bool) {
	value = lower(value)
	for from, tries := 0, 0; tries < mostTries; tries++ {
		at := strings.Index(d.lowered[from:], value)
		if at < 0 {
			break
		}
		if start = from + at; d.standsAlone(start, start+len(value), k) {
			return start, start + len(value), true
		}
		from = start + 1
	}
	if value = compacted(value); k != account || len(value) < shortestSpaced {
		return 0, 0, false
	}
	at := strings.Index(d.compact, value)
	if at < 0 {
		return 0, 0, false
	}
	start, end = d.expand(at), d.expand(at+len(value)-1)+1
	return start, end, d.standsAlone(start, end, k)
}

// expand turns an offset in compact into one in lowered.
func (d document) expand(offset int) int {
	for i := range len(d.lowered) {
		if isSpacer(rune(d.lowered[i])) {
			continue
		}
		if offset == 0 {
			return i
		}
		offset--
	}
	return len(d.lowered)
}

// standsAlone reports whether a stretch is not part of a longer value. So a person's bob@example.com
// does not vouch for ob@example.co, nor their example.com.au for example.com.
func (d document) standsAlone(start, end int, k kind) bool {
	before, after := d.lowered[:start], d.lowered[end:]
	if k == address {
		before = strings.TrimSuffix(before, "www.")
		before, after = trimOne(before, ".-_+", strings.CutSuffix), trimOne(after, ".-", strings.CutPrefix)
	}
	previous, _ := utf8.DecodeLastRuneInString(before)
	next, _ := utf8.DecodeRuneInString(after)
	return !continuesWord(previous) && !continuesWord(next)
}

func trimOne(content, marks string, cut func(string, string) (string, bool)) string {
	for _, mark := range marks {
		if trimmed, found := cut(content, string(mark)); found {
			return trimmed
		}
	}
	return content
}

// continuesWord is false for the scripts that put no spaces between words.
func continuesWord(r rune) bool {
	return unicode.IsDigit(r) || unicode.IsLetter(r) && !unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai)
}

// quoteMargin is how many bytes a quote has on each side of its value, and longestQuoted how many of the value.
const (
	quoteMargin   = 120
	longestQuoted = 300
)

// quote returns the words around a stretch, on one line.
func (d document) quote(start, end int) string {
	end = min(end, start+longestQuoted)
	from, to := max(start-quoteMargin, 0), min(end+quoteMargin, len(d.shown))
	before, after := d.shown[from:start], d.shown[end:to]
	if from > 0 {
		before = "…" + before[max(strings.IndexAny(before, " \n"), 0):]
	}
	if to < len(d.shown) {
		if space := strings.LastIndexAny(after, " \n"); space >= 0 {
			after = after[:space]
		}
		after += " …"
	}
	return strings.Join(strings.Fields(strings.ToValidUTF8(before+d.shown[start:end]+after, "")), " ")
}
