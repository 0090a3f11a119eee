package alike

import (
	"html"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	"golang.org/x/text/unicode/norm"

	"countersign/store/text"
)

const (
	// stem is how many letters two spellings of a word must start with alike.
	stem = 3
	// One letter may differ in a word this long, within a title of longTitle words. A title that long may also be cut short.
	longWord  = 7
	longTitle = 6
)

// A title is a headline's words, without case, punctuation and English articles.
type title struct {
	words []string
	// bare lacks the publisher's name, if the headline ends in one.
	bare []string
	// cut means that it ended in an ellipsis, as a search result's often does.
	cut bool
	// update is a label such as "Update 2:", which tells an incident's messages apart.
	update string
}

var (
	label     = text.Pattern(`^(?i:breaking(?: news)?|exclusive|updated?(?: \d+)?)\s*[:\-–—|]\s*`)
	publisher = text.Pattern(`\s([-–—|·])\s+(\p{Lu}[\pL.&'’]*(?: [\pL.&'’]+){0,3}|[\pL-]+\.[a-z]{2,})$`)
	// word keeps what changes a number's or a name's meaning, as in -3.5%, 1.26.2, C++ and AA-. Scripts without spaces go by characters.
	word = text.Pattern(`(?:\B[-+])?\pN+(?:[.,:]\pN+)*%?|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|` +
		`(?:[^\PL\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|\pM)+(?:\+\+?|-\B|#)?|[\p{Sc}\p{So}<>↑↓]`)
)

func parseTitle(headline, host string) title {
	headline = strings.TrimSpace(norm.NFKC.String(html.UnescapeString(headline)))
	labeled := label().FindString(headline)
	headline = headline[len(labeled):]
	t := title{words: wordsOf(headline)}
	if strings.HasPrefix(strings.ToLower(labeled), "update") {
		t.update = strings.Join(wordsOf(labeled), " ")
	}
	if t.cut = strings.HasSuffix(headline, "...") && length(t.words) > longTitle; t.cut {
		t.words = t.words[:len(t.words)-1] // the last may be only a piece
	}
	t.bare = t.words
	if end := publisher().FindStringSubmatch(headline); end != nil && !t.cut && isPublisher(end[1], end[2], host) {
		if bare := wordsOf(strings.TrimSuffix(headline, end[0])); length(bare) >= leastWords {
			t.bare = bare
		}
	}
	return t
}

// isPublisher reports whether a headline's ending is a name. Several words after a dash may be the news itself, as
// in "- Shares Fall", so those need a sign. Google News ends every headline in a name.
func isPublisher(separator, ending, host string) bool {
	words := strings.Fields(strings.ToLower(ending))
	inHost := func(word string) bool { return len(word) >= stem && strings.Contains(host, word) }
	return separator == "|" || separator == "·" || len(words) == 1 || words[0] == "the" || host == "news.google.com" || slices.ContainsFunc(words, inHost)
}

// length estimates the number of words, where those of scripts without spaces are single characters.
func length(words []string) int {
	quarters := 0
	for _, w := range words {
		switch first, _ := utf8.DecodeRuneInString(w); {
		case unicode.Is(unicode.Thai, first):
			quarters++
		case unicode.In(first, unicode.Han, unicode.Hiragana, unicode.Katakana):
			quarters += 2
		default:
			quarters += 4
		}
	}
	return quarters / 4
}

func wordsOf(headline string) []string {
	plain := strings.NewReplacer("'", "", "’", "", "−", "-", "&", " and ").Replace(text.Fold(headline))
	words := word().FindAllString(plain, -1)
	// A last "a" is a name, as in "Plan A".
	last := max(0, len(words)-1)
	return append(slices.DeleteFunc(slices.Clone(words[:last]), func(w string) bool { return w == "a" || w == "an" || w == "the" }), words[last:]...)
}

// start returns the stems of the first words, which are equal in titles that are the same.
func (t title) start() string {
	var stems []string
	for _, w := range t.words[:min(len(t.words), leastWords)] {
		stems = append(stems, stemOf(w))
	}
	return strings.Join(stems, " ")
}

func stemOf(w string) string {
	letters := []rune(w)
	return string(letters[:min(len(letters), stem)])
}

// same lets both titles end in a name of their own only if they come from two publishers. On one site, that ending is what tells them apart.
func (t title) same(other title, twoPublishers bool) bool {
	if len(t.words) == 0 || len(other.words) == 0 {
		return false
	}
	if n := min(len(t.words), len(other.words)); t.cut && n == len(t.words) || other.cut && n == len(other.words) {
		return sameWords(t.words[:n], other.words[:n])
	}
	return sameWords(t.words, other.words) || sameWords(t.bare, other.words) || sameWords(t.words, other.bare) ||
		twoPublishers && sameWords(t.bare, other.bare)
}

// sameWords allows one slip or other spelling in a long title. One word more, less or different can turn its meaning round.
func sameWords(a, b []string) bool {
	if len(a) != len(b) {
		return false
	}
	maySlip := len(a) >= longTitle
	for i := range a {
		if a[i] == b[i] {
			continue
		}
		if !maySlip || !spelledAlike(a[i], b[i]) {
			return false
		}
		maySlip = false
	}
	return true
}

func spelledAlike(a, b string) bool {
	long := max(utf8.RuneCountInString(a), utf8.RuneCountInString(b)) >= longWord
	// The last letter tells OpenSSL from OpenSSH, and in many languages one person or tense from another.
	lastA, _ := utf8.DecodeLastRuneInString(a)
	lastB, _ := utf8.DecodeLastRuneInString(b)
	return long && lastA == lastB && !strings.ContainsFunc(a+b, unicode.IsNumber) && stemOf(a) == stemOf(b) && levenshtein.ComputeDistance(a, b) == 1
}
