package outside

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A kind says what a value looks like. The earlier kinds say more about where a call leads, and are named first.
type kind int

const (
	address kind = iota // a link, an e-mail address or a host
	account             // a long number, or a code with digits
	name                // a path, or a short argument that is no ordinary word
)

// A candidate is a distinctive value in a call's arguments.
type candidate struct {
	text string
	kind kind
	// host is a link's, which is looked for if the link as a whole is not found.
	host string
	// whole means that the value is all of its argument, as a recipient is.
	whole bool
}

const (
	mostCandidates = 100
	// argumentBytes is how much of each argument is looked at, and mostStrings in how many.
	argumentBytes = 64 << 10
	mostStrings   = 1000
	// These are in characters. A longer argument is prose, and a shorter one stands in any text.
	longestName   = 80
	shortestName  = 4
	shortestParty = 3
	shortestCode  = 6
)

const hostPattern = `(?:[\pL\pN][\pL\pN-]*\.)+\pL{2,}|\d{1,3}(?:\.\d{1,3}){3}`

var (
	distinctive = regexp.MustCompile(
		`(?P<link>[a-zA-Z][a-zA-Z0-9+]*://[^\s<>"'` + "`" + `\\]+)` +
			`|(?P<email>[\pL\pN._%+-]+@(?:` + hostPattern + `))` +
			`|(?P<host>(?:` + hostPattern + `)(?::\d+)?(?:/[^\s<>"'` + "`" + `\\]*)?)` +
			`|(?P<grouped>(?:\+|\b[A-Z]{2}|\b)\d{2,4}(?: \d{2,4}){3,}\b|\+\d[\d -]{6,}\d)` +
			`|(?P<path>(?:~|\B)(?:/[\w.-]+){2,})` +
			`|(?P<code>[\pL\pN][\pL\pN_-]*(?:[.:,]\d+)*)`)
	// commonplace matches dates, times, amounts and measures, which a harmless call shares with any text.
	commonplace = regexp.MustCompile(`^(?:\d{4}-\d\d-\d\d(?:[T ][\d:.]+(?:Z|[+-][\d:]+)?)?|[\d.,:/ -]{0,5}|-?\d+(?:[.,:/]\d+)+|\d{1,4}-?\pL+|\d{1,3}0{3,})$`)
	// namesAParty matches the keys under which even a plain word says who gets something.
	namesAParty = regexp.MustCompile(`(?i)(?:^|[_-])(?:to|cc|bcc|(?:user|login|recipient|owner|member|assignee|account|host)(?:_?name)?s?)$`)
	// plainWords matches ordinary words and phrases, keywords such as POST, and media types.
	plainWords = regexp.MustCompile(`^[\p{Ll} ]+$|^\p{Lu}[\p{Ll}']* [\p{Ll}' ,.!?]+$|^\p{Lu}{1,7}$|^(?:application|text)/[\w.+-]+$`)
)

// candidatesIn returns the distinctive values in a call's arguments, the most telling first.
func candidatesIn(args []byte) []candidate {
	var all []candidate
	for _, each := range stringsIn(args) {
		all = append(all, candidatesOf(each.key, strings.TrimSpace(each.value))...)
	}
	// A text full of harmless links must not push the recipient out.
	rank := func(c candidate) int {
		if c.whole {
			return int(c.kind)
		}
		return int(name) + 1 + int(c.kind)
	}
	slices.SortStableFunc(all, func(a, b candidate) int { return cmp.Compare(rank(a), rank(b)) })
	seen := map[string]bool{}
	all = slices.DeleteFunc(all, func(c candidate) bool {
		key := lower(c.text)
		repeated := seen[key]
		seen[key] = true
		return repeated
	})
	return all[:min(len(all), mostCandidates)]
}

func candidatesOf(key, argument string) (found []candidate) {
	argument = readable(argument[:min(len(argument), argumentBytes)])
	for _, at := range distinctive.FindAllStringSubmatchIndex(argument, -1) {
		group := 1
		for at[2*group] < 0 {
			group++
		}
		c, counts := classify(distinctive.SubexpNames()[group], strings.TrimRight(argument[at[0]:at[1]], ".,;:!?*_-)]}"))
		if c.whole = c.text == argument; counts {
			found = append(found, c)
		}
	}
	if len(found) == 0 && isName(key, argument) {
		return []candidate{{text: argument, kind: name, whole: true}}
	}
	return found
}

// classify reports false for a match that is not distinctive after all.
func classify(group, match string) (candidate, bool) {
	switch group {
	case "link", "host":
		return candidate{text: match, kind: address, host: hostOf(match)}, len(match) >= shortestName
	case "email":
		return candidate{text: match, kind: address}, true
	case "path":
		return candidate{text: match, kind: name}, true
	}
	return candidate{text: match, kind: account}, len(match) >= shortestCode && strings.ContainsFunc(match, unicode.IsDigit) && !commonplace.MatchString(match)
}

func isName(key, argument string) bool {
	length := utf8.RuneCountInString(argument)
	if length > longestName || strings.Contains(argument, "\n") || commonplace.MatchString(argument) {
		return false
	}
	if namesAParty.MatchString(key) {
		return length >= shortestParty
	}
	return length >= shortestName && !plainWords.MatchString(argument)
}

// hostOf returns a link's host, without a user or a port.
func hostOf(link string) string {
	if _, rest, hasScheme := strings.Cut(link, "://"); hasScheme {
		link = rest
	}
	if end := strings.IndexAny(link, "/?#"); end >= 0 {
		link = link[:end]
	}
	link = link[strings.LastIndexByte(link, '@')+1:]
	if port := strings.LastIndexByte(link, ':'); port > strings.LastIndexByte(link, ']') {
		link = link[:port]
	}
	return strings.TrimPrefix(link, "www.")
}

// A field is a value with the nearest key above it.
type field[T any] struct {
	key   string
	value T
}

// stringsIn returns the strings and numbers in a JSON value, the shallowest first. A string that is
// itself JSON, as a request's body often is, stands for those within it.
func stringsIn(args []byte) (found []field[string]) {
	for queue := []field[any]{{"", decoded(args)}}; len(queue) > 0 && len(found) < mostStrings; queue = queue[1:] {
		switch key := queue[0].key; value := queue[0].value.(type) {
		case json.Number:
			found = append(found, field[string]{key, value.String()})
		case []any:
			for _, each := range value {
				queue = append(queue, field[any]{key, each})
			}
		case map[string]any:
			for _, inner := range slices.Sorted(maps.Keys(value)) {
				queue = append(queue, field[any]{inner, value[inner]})
				if strings.ContainsAny(inner, "@.") || strings.ContainsFunc(inner, unicode.IsDigit) {
					queue = append(queue, field[any]{key, inner})
				}
			}
		case string:
			if (strings.HasPrefix(value, "{") || strings.HasPrefix(value, "[")) && json.Valid([]byte(value)) {
				queue = append(queue, field[any]{key, decoded([]byte(value))})
			} else {
				found = append(found, field[string]{key, value})
			}
		}
	}
	return found
}

// decoded returns nil for what is not JSON.
func decoded(content []byte) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.UseNumber()
	if decoder.Decode(&value) != nil {
		return nil
	}
	return value
}
