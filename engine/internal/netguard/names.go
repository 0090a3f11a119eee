package netguard

import (
	"regexp"
	"strings"
)

var (
	wordStart   = regexp.MustCompile(`([a-z0-9])([A-Z])`)
	addressWord = regexp.MustCompile(`(^|[^a-z])(url|uri|href|link|host|hostname|domain|endpoint|webhook|website)s?($|[^a-z])|^(addr|address|server|ip)$`)
)

// NamesAddress guesses whether a parameter holds a network address, from a name such as "url" or "targetHost".
func NamesAddress(parameter string) bool {
	return addressWord.MatchString(strings.ToLower(wordStart.ReplaceAllString(parameter, "${1}_$2")))
}
