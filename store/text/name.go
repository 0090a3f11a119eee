package text

import (
	"regexp"
	"sync"
	"unicode/utf8"
)

// A Name is a pattern and a maximum length that some names must keep to. The length is checked apart, as a
// counted repeat in the pattern would be slow to compile at every start.
type Name struct {
	pattern *regexp.Regexp
	longest int
}

// NewName returns the form of names that match all of the pattern, with up to that many characters.
func NewName(pattern string, longest int) Name {
	return Name{regexp.MustCompile(`^(?:` + pattern + `)$`), longest}
}

// MatchString reports whether the text has the form.
func (n Name) MatchString(text string) bool {
	return utf8.RuneCountInString(text) <= n.longest && n.pattern.MatchString(text)
}

// Pattern compiles an expression at its first use, for one that is slow to compile, as
// counted repeats and Unicode classes are, and that the start does not need.
func Pattern(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}
