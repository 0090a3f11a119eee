package text

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var plainArgument = regexp.MustCompile(`^[\w@%+=:,./{}-]+$`)

// Command writes a command on one line, so that a reader sees where each argument ends.
func Command(argv []string) string {
	shown := slices.Clone(argv)
	for i, arg := range shown {
		if !plainArgument.MatchString(arg) {
			shown[i] = strconv.Quote(arg)
		}
	}
	return strings.Join(shown, " ")
}
