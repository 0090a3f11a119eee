package model

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

const (
	maxQuote = 160 // runes
	// A message that shares this many bytes in a row with the prompt or the key echoes it.
	promptEcho = 16
	keyEcho    = 8
	// minEcho is the size below which a match is chance, and gives nothing away.
	minEcho = 4
)

// suspect finds what servers lift from a request: quoted spans, and words with a digit.
var suspect = regexp.MustCompile("'([^']+)'|\"([^\"]+)\"|`([^`]+)`|([\\w-]*\\d[\\w-]*)")

// quotable returns the start of a server's error message as one short line, or nothing
// if that repeats part of the key or of the conversation.
func quotable(message, key string, r Request) string {
	if r.Scrub != nil {
		message = r.Scrub(message)
	}
	// Dumps of the request, whose escapes would hide an echo, start with one of these.
	if end := strings.IndexAny(message, "{[<\\\n"); end >= 0 {
		message = message[:end]
	}
	message = strings.Map(func(c rune) rune {
		if unicode.IsPrint(c) {
			return c
		}
		return ' '
	}, message)
	if len(message) > maxQuote {
		if runes := []rune(message); len(runes) > maxQuote {
			message = string(runes[:maxQuote]) + "…"
		}
	}
	if key != "" && (strings.Contains(message, key) || overlaps(message, key, keyEcho)) {
		return ""
	}
	var lifted []string
	for _, match := range suspect.FindAllStringSubmatch(message, -1) {
		if span := strings.Join(match[1:], ""); len(span) >= minEcho {
			lifted = append(lifted, span)
		}
	}
	echoes := func(text string) bool {
		return len(text) >= minEcho && (strings.Contains(message, text) || overlaps(message, text, promptEcho) ||
			slices.ContainsFunc(lifted, func(span string) bool { return strings.Contains(text, span) }))
	}
	for _, m := range r.Messages {
		if echoes(m.Content) || slices.ContainsFunc(m.Calls, func(c Call) bool { return echoes(c.Arguments) }) {
			return ""
		}
	}
	return strings.Trim(message, " .:,")
}

// overlaps reports whether any size bytes in a row of message are in text.
func overlaps(message, text string, size int) bool {
	for i := 0; i+size <= len(message); i++ {
		if strings.Contains(text, message[i:i+size]) {
			return true
		}
	}
	return false
}
