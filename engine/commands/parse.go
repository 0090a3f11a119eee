package commands

import (
	"regexp"
	"strings"
	"unicode"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/store/text"
)

var (
	commandName = text.NewName(`[A-Za-z][A-Za-z0-9_]*`, 32)
	// A decision that was copied from a card without its prefix must not reach a model.
	bareDecision = regexp.MustCompile(`(?i)^(?:approve|always|reject)\s+([A-Z2-7]{16})(?:\s|$)`)
)

// isDecision reports whether a text starts with a verdict and a card's code. An ordinary
// word can have a code's length, so it counts only if a card has it, or if it is written as
// codes are and no word is: in capitals, with a digit.
func isDecision(text string, isCode func(string) bool) bool {
	match := bareDecision.FindStringSubmatch(text)
	return match != nil && (match[1] == strings.ToUpper(match[1]) && strings.ContainsAny(match[1], "234567") || isCode(match[1]))
}

// parse splits a command into its name, in lower case, and the rest. What someone else
// wrote is never a command, and neither is a path such as /etc/hosts.
func parse(in relay.Incoming, isCode func(string) bool) (name, args string, isCommand bool) {
	text := strings.TrimSpace(in.Text)
	if inner, quoted := strings.CutPrefix(text, "`"); quoted && strings.Count(inner, "`") == 1 && isDecision(unquote(strings.TrimLeft(inner, "/!")), isCode) {
		text = unquote(inner)
	}
	switch {
	case in.Forwarded:
		return "", "", false
	case strings.HasPrefix(text, "/"), strings.HasPrefix(text, "!"):
		text = text[1:]
	case in.Kind == channel.Pressed, in.Addressed && isDecision(text, isCode):
	default:
		return "", "", false
	}
	name, args = FirstWord(text)
	if !commandName.MatchString(name) || !strings.HasPrefix(text, name) {
		return "", "", in.Kind == channel.Pressed
	}
	return strings.ToLower(name), args, true
}

func unquote(text string) string { return strings.ReplaceAll(text, "`", "") }

// FirstWord keeps the line breaks and spacing inside the rest.
func FirstWord(text string) (word, rest string) {
	text = strings.TrimSpace(text)
	if end := strings.IndexFunc(text, unicode.IsSpace); end >= 0 {
		return text[:end], strings.TrimSpace(text[end:])
	}
	return text, ""
}
