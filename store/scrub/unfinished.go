package scrub

import (
	"slices"
	"strings"
	"unicode"
)

// SoFar masks the lines that a program has printed so far, and drops those at the end that a secret may continue: the
// unfinished line, wrapped base64 or hex, and the start of a known value of several lines. Unlike [Scrubber.Head] it
// keeps ordinary lines. Only a value's whole first line has a say in that, so none can be guessed letter by letter.
func (s *Scrubber) SoFar(text string) string {
	end := strings.LastIndexAny(text, "\r\n") + 1
	for floor := end - maxGrowth*s.matcher().longestValue; end > max(floor, 0); {
		start := lineStart(text, end)
		if !mayWrap(strings.TrimRight(text[start:end], "\r\n")) {
			break
		}
		end = start
	}
	cut := end
	for _, value := range s.valuesInParts(func(value string) []string { return strings.Split(value, "\n") }) {
		cut = min(cut, startOf(value, text[:end]))
	}
	return s.Cut(text, 0, cut)
}

// WordsSoFar is [Scrubber.SoFar] for prose, whose lines are long. Of the unfinished line it drops only the last word, and
// the words with which a known value of several words could begin.
func (s *Scrubber) WordsSoFar(text string) string {
	end := len(strings.TrimRightFunc(text, inWord))
	cut := end
	for _, value := range s.valuesInParts(func(value string) []string { return strings.FieldsFunc(value, endsWord) }) {
		rest := text[:end]
		for range len(value) - 1 {
			rest = strings.TrimRightFunc(rest, endsWord)
			matches := strings.HasSuffix(rest, value[0])
			if rest = strings.TrimRightFunc(rest, inWord); matches {
				cut = min(cut, len(rest))
			}
		}
	}
	return strings.TrimRight(s.SoFar(strings.TrimRightFunc(s.Cut(text, 0, cut), unicode.IsSpace)+"\n"), "\n")
}

// endsWord takes in the punctuation of the scripts that put no space between words.
func endsWord(r rune) bool {
	return unicode.IsSpace(r) || strings.ContainsRune("。、，：；！？", r)
}

func inWord(r rune) bool { return !endsWord(r) }

// lineStart returns where the line that ends at end, after its line break, begins.
func lineStart(text string, end int) int { return strings.LastIndexByte(text[:end-1], '\n') + 1 }

// mayWrap reports whether the next line could continue an encoded value in this one.
func mayWrap(line string) bool {
	return lineAt(line, 0).dump || len(line) >= minWrappedLine && base64Char.run(line[len(line)-minWrappedLine:]) == minWrappedLine
}

// startOf returns the first of text's last lines with which value could begin and not have ended, or the length of text.
func startOf(value []string, text string) int {
	found := len(text)
	for end, lines := len(text), 1; end > 0 && lines < len(value); lines++ {
		start := lineStart(text, end)
		if strings.HasSuffix(strings.TrimSpace(text[start:end]), strings.TrimSpace(value[0])) {
			found = start
		}
		end = start
	}
	return found
}

// valuesInParts returns the known values that split makes several parts of.
func (s *Scrubber) valuesInParts(split func(string) []string) (values [][]string) {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for value := range s.values {
		values = append(values, split(strings.TrimSpace(value)))
	}
	return slices.DeleteFunc(values, func(parts []string) bool { return len(parts) <= 1 })
}
