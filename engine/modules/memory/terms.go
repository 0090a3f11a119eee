package memory

import (
	"iter"
	"slices"
	"strings"
	"unicode"
)

const (
	mostWords   = 64
	longestWord = 100
	// mostPieces is for text without spaces, in which each character starts a piece.
	mostPieces = 128
)

// commonTerms would make every entry match every message in their language.
var commonTerms = strings.Fields(`a about all also am an and any are as at be been but by can could did do does for from had has have he her
	him his how i if in into is it its just me my no not now of on or our please s she should so t than that the their them then there these they
	this to us was we were what when where which who why will with would you your
	什么 什麼 怎么 怎麼 我们 我們 我的 你的 这个 這個 那个 那個 一个 一個 一下 可以 没有 沒有 时候 時候 何 私
	ですか ますか でした ました ません してい ていま います してく てくだ くださ ださい ありま ります
	니다 습니 합니 입니 니까 세요 에서 으로 하는 해요 어요 나요 있습 있어`)

// A script says how a run of characters is cut into terms.
type script struct {
	// piece is how many characters in a row say enough to search for. It is 0 where words are apart.
	piece int
	// grammar means that a run which is shorter than a piece is a particle or an ending.
	grammar bool
	name    string
}

// unspaced has the scripts that put no spaces between words, or join endings to them. The first
// range that holds a character counts. The view memories_spaced has the same ranges.
var unspaced = []struct {
	first, last rune
	script
}{
	{0x0E00, 0x0EFF, script{piece: 3, name: "Thai and Lao"}},
	{0x1000, 0x109F, script{piece: 3, name: "Myanmar"}},
	{0x1100, 0x11FF, script{piece: 4, name: "Hangul letters"}},
	{0x1780, 0x17FF, script{piece: 3, name: "Khmer"}},
	{0x3040, 0x309F, script{piece: 3, name: "Hiragana", grammar: true}},
	{0x30A0, 0x30FF, script{piece: 3, name: "Katakana"}},
	{0x2E80, 0x9FFF, script{piece: 2, name: "Han"}},
	{0xAC00, 0xD7FF, script{piece: 2, name: "Hangul"}},
	{0xF900, 0xFAFF, script{piece: 2, name: "Han"}},
	{0xFF66, 0xFFDC, script{piece: 3, name: "half-width"}},
	{0x20000, 0x3FFFF, script{piece: 2, name: "Han"}},
}

func scriptOf(r rune) script {
	if r >= unspaced[0].first {
		for _, s := range unspaced {
			if s.first <= r && r <= s.last {
				return s.script
			}
		}
	}
	return script{}
}

// runs yields the words of a text, and its stretches in one unspaced script. Those lose their marks, as they do in the index.
func runs(text string) iter.Seq2[[]rune, script] {
	return func(yield func([]rune, script) bool) {
		var run []rune
		var current script
		for _, r := range text + " " {
			if unicode.IsMark(r) {
				if len(run) > 0 && current.piece == 0 {
					run = append(run, r)
				}
				continue
			}
			inWord := unicode.IsLetter(r) || unicode.IsNumber(r)
			if len(run) > 0 && (!inWord || scriptOf(r) != current) {
				if !yield(run, current) {
					return
				}
				run = nil
			}
			if inWord {
				run, current = append(run, r), scriptOf(r)
			}
		}
	}
}

// A term is a word, or a piece of text in an unspaced script. It holds only letters, digits and marks.
type term struct {
	text    string
	isPiece bool
}

// phrase returns the term as FTS5 takes it.
func (t term) phrase() string {
	if t.isPiece {
		return `"` + strings.Join(strings.Split(t.text, ""), " ") + `"`
	}
	return `"` + t.text + `"`
}

// terms returns what to search for in any text.
func terms(text string, keepCommon bool) (found []term) {
	words, pieces := 0, 0
	add := func(t term, count *int, most int) {
		if *count < most && len(t.text) <= longestWord && !slices.Contains(found, t) && (keepCommon || !slices.Contains(commonTerms, t.text)) {
			found, *count = append(found, t), *count+1
		}
	}
	for run, s := range runs(strings.ToLower(text)) {
		switch {
		case words == mostWords || pieces == mostPieces:
			return found
		case s.piece == 0:
			add(term{text: string(run)}, &words, mostWords)
		case len(run) >= s.piece || keepCommon || !s.grammar:
			for _, piece := range piecesOf(run[:min(len(run), 2*mostPieces)], s.piece, keepCommon) {
				add(term{text: piece, isPiece: true}, &pieces, mostPieces)
			}
		}
	}
	return found
}

// piecesOf returns each stretch of that size. Without keepCommon, it leaves out those that lie wholly within common terms.
func piecesOf(run []rune, size int, keepCommon bool) (pieces []string) {
	size = min(size, len(run))
	common := make([]bool, len(run))
	for start := 0; !keepCommon && start+size <= len(run); start++ {
		if slices.Contains(commonTerms, string(run[start:start+size])) {
			copy(common[start:], slices.Repeat([]bool{true}, size))
		}
	}
	for start := 0; start+size <= len(run); start++ {
		if slices.Contains(common[start:start+size], false) {
			pieces = append(pieces, string(run[start:start+size]))
		}
	}
	return pieces
}

// queryTerms keeps the common terms of a query that has no others.
func queryTerms(query string) []term {
	if found := terms(query, false); len(found) > 0 {
		return found
	}
	return terms(query, true)
}
