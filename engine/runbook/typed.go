package runbook

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"countersign/store/words"
)

// setting allows for the curly quotes that phones type.
var setting = regexp.MustCompile(`^(\w+)=(?:["“„]([^"“”]*)["“”]|'([^']*)'|([^\s"“„']\S*)?)(?:\s+|$)`)

// Typed returns the arguments that a person has written as key=value, in the form in
// which a model gives them. What cannot be read is a [words.Refusal].
func (r Runbook) Typed(text string) (json.RawMessage, error) {
	if !utf8.ValidString(text) { // JSON would put other characters in their place
		return nil, words.Refuse("the arguments have bytes that are not UTF-8; type them again, or set the terminal to UTF-8")
	}
	args := map[string]any{}
	for text = strings.TrimSpace(text); text != ""; {
		match := setting.FindStringSubmatch(text)
		if match == nil {
			return nil, words.Refuse(`%q is not key=value; put a value with spaces in quotes`, words.Line(text, 60))
		}
		name, value := strings.ToLower(match[1]), match[2]+match[3]+match[4]
		if args[name] != nil {
			return nil, words.Refuse("%s is given twice; keep one", words.Line(name, 40))
		}
		args[name], text = r.Params[name].typed(value), text[len(match[0]):]
	}
	return json.Marshal(args)
}

func (p Param) typed(value string) any {
	if n, err := strconv.ParseInt(value, 10, 64); err == nil && p.Max != nil {
		return n
	}
	choices := slices.DeleteFunc(slices.Clone(p.OneOf), func(choice string) bool { return !strings.EqualFold(choice, value) })
	if len(choices) == 1 {
		return choices[0]
	}
	return value
}
