package scrub

import (
	"regexp"
	"strings"
	"sync"
)

var jsonString = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`"(?:[^"\\]|\\.)*"(?:\s*:)?`) })

// ScrubValues masks the string values of a JSON document that the program has encoded and will
// decode again. Its keys, numbers and literals stay, even if a secret is spelt like one of them.
func (s *Scrubber) ScrubValues(document string) string {
	return jsonString().ReplaceAllStringFunc(document, func(quoted string) string {
		if strings.HasSuffix(quoted, ":") {
			return quoted
		}
		return s.Scrub(quoted)
	})
}
