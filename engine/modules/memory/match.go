package memory

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"countersign/store/text"
)

const (
	// An excerpt has up to excerptLength characters, and is chosen in steps of half that.
	excerptLength = 600
	shortestStem  = 3
)

// A matcher finds a query's terms in texts that have no index. It holds each as [searchable] would write it.
type matcher []string

func newMatcher(query string) (m matcher) {
	for _, t := range queryTerms(norm.NFC.String(query)) {
		needle := strings.TrimSpace(searchable(t.text))
		if !t.isPiece {
			needle = " " + stem(needle) // it matches the start of a word
		}
		if !slices.Contains(m, needle) {
			m = append(m, needle)
		}
	}
	return m
}

// stem drops an English ending, so that "backups" finds "backup". A word that is too short for a stem must match whole.
func stem(word string) string {
	for _, ending := range []string{"ing", "ed", "es", "s", ""} {
		if rest, found := strings.CutSuffix(word, ending); found && len(rest) >= shortestStem {
			return rest
		}
	}
	return word + " "
}

// searchable returns a text's runs in lower case and without accents, with a space on each side of each.
func searchable(content string) string {
	var b strings.Builder
	b.WriteByte(' ')
	for run, s := range runs(norm.NFC.String(strings.ToLower(content))) {
		word := string(run)
		if s.piece == 0 && len(word) > len(run) {
			word = strings.Map(dropAccent, norm.NFD.String(word))
		}
		b.WriteString(word)
		b.WriteByte(' ')
	}
	return b.String()
}

// dropAccent keeps the vowel signs of Indic scripts, which are letters to their readers.
func dropAccent(r rune) rune {
	if unicode.Is(unicode.Mn, r) && unicode.In(r, unicode.Inherited, unicode.Hebrew) {
		return -1
	}
	return r
}

// in returns the positions of the terms that a text has.
func (m matcher) in(content string) (has []int) {
	content = searchable(content)
	for i, needle := range m {
		if strings.Contains(content, needle) {
			has = append(has, i)
		}
	}
	return has
}

// best returns the passages with the most terms, and among equals those with the rarest. Other ties keep their order.
func (m matcher) best(found []passage, limit int) []passage {
	holders := make([]int, len(m))
	for _, p := range found {
		for _, i := range p.has {
			holders[i]++
		}
	}
	commonness := func(p passage) (sum int) {
		for _, i := range p.has {
			sum += holders[i]
		}
		return sum
	}
	slices.SortStableFunc(found, func(a, b passage) int { return cmp.Or(len(b.has)-len(a.has), commonness(a)-commonness(b)) })
	return found[:min(len(found), limit)]
}

// excerpt returns, as one line, the part of a text that has the most terms.
func (m matcher) excerpt(content string) string {
	all := []rune(strings.TrimSpace(content))
	window := func(start int) string { return string(all[start:min(start+excerptLength, len(all))]) }
	best, most := 0, 0
	for start := 0; start < len(all); start += excerptLength / 2 {
		if has := len(m.in(window(start))); has > most {
			best, most = start, has
		}
	}
	excerpt := text.Line(window(best), excerptLength)
	if best > 0 {
		excerpt = "…" + excerpt
	}
	if best+excerptLength < len(all) {
		excerpt += "…"
	}
	return excerpt
}
