package runbook

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	longestValue = 1000
	// largestNumber is the last whole number that every reader of JSON keeps exact.
	largestNumber = 1 << 53
)

// A Param is a choice, a pattern or a whole number.
type Param struct {
	Description string   `toml:"description"`
	OneOf       []string `toml:"one_of"`
	// Pattern is a regular expression that must match the whole value.
	Pattern string `toml:"pattern"`
	Min     int64  `toml:"min"`
	// Max makes it a number.
	Max *int64 `toml:"max"`
	// Default makes it optional.
	Default string `toml:"default"`
}

func (p Param) anchored() string { return "^(?:" + p.Pattern + ")$" }

func (p Param) shape() string {
	switch {
	case p.Max != nil:
		return fmt.Sprintf("%d..%d", p.Min, *p.Max)
	case p.Pattern != "":
		return "/" + p.Pattern + "/"
	}
	return strings.Join(p.OneOf, "|")
}

// problem continues a sentence that starts with the parameter's name, or is empty.
func (p Param) problem(value string) string {
	switch {
	case value == "" || len(value) > longestValue:
		return fmt.Sprintf("needs a value of 1 to %d bytes", longestValue)
	case !utf8.ValidString(value) || strings.ContainsFunc(value, func(r rune) bool { return !unicode.IsPrint(r) }):
		return "cannot have line breaks or invisible characters"
	case p.Max != nil:
		// Written as it is printed, since a program may read 010 as eight.
		if n, err := strconv.ParseInt(value, 10, 64); err != nil || n < p.Min || n > *p.Max || strconv.FormatInt(n, 10) != value {
			return fmt.Sprintf("must be a whole number from %d to %d", p.Min, *p.Max)
		}
	case p.Pattern != "":
		if matches, _ := regexp.MatchString(p.anchored(), value); !matches { // a faulty pattern matches nothing
			return "must match " + p.shape()
		}
	case !slices.Contains(p.OneOf, value):
		return "must be one of " + strings.Join(p.OneOf, ", ")
	}
	return ""
}

func (p Param) schema() map[string]any {
	schema := map[string]any{"type": "string"}
	switch {
	case p.Max != nil:
		schema["type"], schema["minimum"], schema["maximum"] = "integer", p.Min, *p.Max
	case p.Pattern == "":
		schema["enum"] = p.OneOf
	}
	// The pattern goes in the description, as model servers refuse dialects other than their own.
	about := p.Description
	if p.Pattern != "" {
		about += " Must match " + p.shape() + "."
	}
	if p.Default != "" {
		about += " Default: " + p.Default
	}
	if about != "" {
		schema["description"] = strings.TrimSpace(about)
	}
	return schema
}
