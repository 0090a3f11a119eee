// Package text reads and writes the small phrases that people type and read: durations,
// times of day, zones, names that were nearly right, counts and shortened lines.
// It also reads the text files that people write.
//
// This package is not part of the promised API and may change.
package text

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	"github.com/clipperhouse/uax29/v2/graphemes"
	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

const (
	day             = 24 * time.Hour
	longestDuration = 3650 * day
	longestName     = 100
	maxNamesListed  = 12
)

var (
	leadingDays = regexp.MustCompile(`^(\d{1,4}(?:\.\d+)?)d`)
	// A space between two digits stays, so that "1 30m" is not read as 130m.
	spaceBesideUnit = regexp.MustCompile(`([a-z])\s+|\s+([a-z])`)
)

// ParseDuration reads a duration such as "90s", "2h", "7d" or "1h 30m", of at least a second.
func ParseDuration(text string) (time.Duration, error) {
	rest := spaceBesideUnit.ReplaceAllString(strings.ToLower(strings.TrimSpace(text)), "$1$2")
	var days float64
	if match := leadingDays.FindStringSubmatch(rest); match != nil {
		days, _ = strconv.ParseFloat(match[1], 64) // the pattern admits only numbers
		rest = cmp.Or(rest[len(match[0]):], "0s")
	}
	d, err := time.ParseDuration(rest)
	if err != nil {
		return 0, fmt.Errorf("%q is not a duration; write it like 90s, 15m, 2h or 7d", text)
	}
	if d < 0 || d > longestDuration {
		d, days = 0, 0
	}
	if d += time.Duration(days * float64(day)); d < time.Second || d > longestDuration {
		return 0, fmt.Errorf("%q is out of range; a duration is at least 1s and at most 3650d", text)
	}
	return d, nil
}

// Duration writes d in its two largest units: "45s", "2h 5m", "3d".
func Duration(d time.Duration) string {
	units := []struct {
		size time.Duration
		name string
	}{{day, "d"}, {time.Hour, "h"}, {time.Minute, "m"}, {time.Second, "s"}}
	d = d.Round(time.Second)
	for i, unit := range units {
		if d < unit.size {
			continue
		}
		text := fmt.Sprint(int64(d/unit.size), unit.name)
		if i+1 < len(units) && d%unit.size >= units[i+1].size {
			text += " " + fmt.Sprint(int64(d%unit.size/units[i+1].size), units[i+1].name)
		}
		return text
	}
	return "0s"
}

// Dollars writes billionths of a dollar.
func Dollars(nano int64) string {
	if nano%1e7 == 0 {
		return fmt.Sprintf("$%.2f", float64(nano)/1e9)
	}
	if 0 < nano && nano < 1e5 {
		return "$" + strconv.FormatFloat(float64(nano)/1e9, 'f', -1, 64)
	}
	return fmt.Sprintf("$%.4f", float64(nano)/1e9)
}

// Cents is [Dollars] for a sum that people only read. It has fractions of a cent only below one cent.
func Cents(nano int64) string {
	if nano < 1e7 {
		return Dollars(nano)
	}
	return fmt.Sprintf("$%.2f", float64(nano)/1e9)
}

// Time writes t for a person who lives in the zone.
func Time(t time.Time, zone *time.Location) string {
	return t.In(zone).Format("Mon 2 Jan 2006 15:04 MST")
}

// Nearest returns the choice that typed was most likely meant to be, or "".
func Nearest(typed string, choices []string) string {
	if len(typed) > longestName {
		return ""
	}
	typed = strings.ToLower(typed)
	nearest, least := "", max(2, len(typed)/3)+1
	for _, choice := range choices {
		lower := strings.ToLower(choice)
		distance := levenshtein.ComputeDistance(typed, lower)
		if min(len(typed), len(lower)) >= 3 && (strings.Contains(lower, typed) || strings.Contains(typed, lower)) {
			distance = min(distance, 2)
		}
		if distance < least && distance < len(lower) {
			nearest, least = choice, distance
		}
	}
	return nearest
}

// Suggest returns the way out of a wrong name: the nearest choice, or else the choices.
func Suggest(typed string, choices []string) string {
	if nearest := Nearest(typed, choices); nearest != "" {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	if len(choices) == 0 {
		return "there are none yet"
	}
	if len(choices) > maxNamesListed {
		return "choose from " + strings.Join(choices[:maxNamesListed], ", ") + ", …"
	}
	return "choose from " + strings.Join(choices, ", ")
}

// Count writes "1 task" or "3 tasks", for a noun whose plural ends in a plain s.
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// Shorten cuts text to at most limit code points, the last of them "…" if it cut any. It cuts between
// characters as a reader sees them, so an emoji or a letter with its accents stays whole or goes whole.
func Shorten(text string, limit int) string {
	if utf8.RuneCountInString(text) <= limit {
		return text
	}
	end, room := 0, limit-1
	for characters := graphemes.FromString(text); characters.Next(); end = characters.End() {
		if room -= utf8.RuneCountInString(characters.Value()); room < 0 {
			break
		}
	}
	// A Persian half-space counts to the letter before it, and has no job at the end.
	return strings.TrimSuffix(text[:end], "\u200C") + "…"
}

// Clip returns the start of text that fits in that many bytes, without half a character.
func Clip(text string, bytes int) string {
	return strings.ToValidUTF8(text[:min(bytes, len(text))], "")
}

// Line puts text on one line of at most limit characters.
func Line(text string, limit int) string {
	return Shorten(strings.Join(strings.Fields(text), " "), limit)
}

// Ends returns the start and the end of a text, in about that many bytes, with a line between
// them that says how much is left out. A program's verdict is usually at the end of its output.
// It cuts between lines where that costs little.
func Ends(text string, bytes int) string {
	if len(text) <= bytes {
		return text
	}
	half := bytes / 2
	start, from := Clip(text, half), len(text)-half
	if i := strings.LastIndexByte(start, '\n'); i > half*3/4 {
		start = start[:i]
	}
	if i := strings.IndexByte(text[from:], '\n'); i >= 0 && i < half/4 {
		from += i + 1
	}
	for from < len(text) && !utf8.RuneStart(text[from]) {
		from++
	}
	return fmt.Sprintf("%s\n[… %d of %d bytes are left out here …]\n%s", start, from-len(start), len(text), text[from:])
}

// Fold gives one form to all the spellings of a name that a file system may take for the
// same: in any letter case, and with accents composed or not.
func Fold(name string) string { return norm.NFC.String(cases.Fold().String(norm.NFD.String(name))) }

// startsWithID matches a text that begins with an id such as p1, which people type as they see it.
var startsWithID = regexp.MustCompile(`^[a-z]\d+\b`)

// Sentence gives an error's text a capital letter and a full stop.
func Sentence(text string) string {
	if text == "" {
		return ""
	}
	if !startsWithID.MatchString(text) {
		first, size := utf8.DecodeRuneInString(text)
		text = string(unicode.ToUpper(first)) + text[size:]
	}
	if !strings.ContainsAny(text[len(text)-1:], ".?!") && !strings.HasSuffix(text, "…") {
		text += "."
	}
	return text
}
