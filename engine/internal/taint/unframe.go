package taint

import (
	"regexp"
	"strconv"
	"strings"
)

// A Passage is foreign text, as [Frame] was given it.
type Passage struct{ Source, Text string }

var frameStart = regexp.MustCompile(`<(untrusted-[a-z2-7]{12}) source=("(?:[^"\\\n]|\\.)*")>\n`)

// Unframe takes a message apart into its foreign passages and the rest. A frame within a frame is
// only text, so a passage cannot claim another source. One that was cut off runs to the end.
func Unframe(message string) (passages []Passage, rest string) {
	var others strings.Builder
	for {
		at := frameStart.FindStringSubmatchIndex(message)
		if at == nil {
			return passages, others.String() + message
		}
		others.WriteString(message[:at[0]])
		tag, quoted := message[at[2]:at[3]], message[at[4]:at[5]]
		source, err := strconv.Unquote(quoted)
		if err != nil {
			source = quoted
		}
		var content string
		content, message, _ = strings.Cut(message[at[1]:], "\n</"+tag+">")
		passages = append(passages, Passage{Source: source, Text: content})
	}
}

// WithoutWarnings takes the warnings that follow frames out of the rest that [Unframe] returns.
func WithoutWarnings(rest string) string { return strings.ReplaceAll(rest, frameWarning, "") }
