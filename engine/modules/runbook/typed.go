package runbook

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"countersign/store/refusal"
	"countersign/store/text"
)

// setting allows for the curly quotes that phones type.
var setting = regexp.MustCompile(`^(\w+)=(?:["“„]([^"“”]*)["“”]|'([^']*)'|([^\s"“„']\S*)?)(?:\s+|$)`)

// Typed returns the arguments that a person has written as key=value, in the form in
// which a model gives them. What cannot be read is a [refusal.Error].
func (r Runbook) Typed(content string) (json.RawMessage, error) {
	if !utf8.ValidString(content) { // JSON would put other characters in their place
		return nil, refusal.Errorf("the arguments have bytes that are not UTF-8; type them again, or set the terminal to UTF-8")
	}
	args := map[string]any{}
	for content = strings.TrimSpace(content); content != ""; {
		match := setting.FindStringSubmatch(content)
		if match == nil {
			return nil, refusal.Errorf(`%q is not key=value; put a value with spaces in quotes`, text.Line(content, 60))
		}
		name, value := strings.ToLower(match[1]), match[2]+match[3]+match[4]
		if args[name] != nil {
			return nil, refusal.Errorf("%s is given twice; keep one", text.Line(name, 40))
		}
		args[name], content = r.Params[name].typed(value), content[len(match[0]):]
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
