package taskboard

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"countersign/store"
	"countersign/store/refusal"
	"countersign/store/text"
)

// runbookPrefix stands before the runbook's name in the Assignee of a task that calls it.
const runbookPrefix = "runbook:"

// A RunbookCall is a task's call of a runbook, which passes the gate and needs no model.
type RunbookCall struct {
	Runbook string `json:"runbook"`
	// Values are the parameters' values as text, by name.
	Values map[string]string `json:"values,omitempty"`
	// Source is set if a value is foreign text, and says where that came from.
	Source string `json:"source,omitempty"`
}

// ParseRunbookCall reads a call such as `restart service=nginx`. It does not know which
// runbooks exist. What cannot be read is a [refusal.Error].
func ParseRunbookCall(typed string) (RunbookCall, error) {
	name, rest := strings.TrimSpace(typed), ""
	if end := strings.IndexFunc(name, unicode.IsSpace); end >= 0 {
		name, rest = name[:end], name[end:]
	}
	if name == "" || strings.Contains(name, "=") {
		return RunbookCall{}, refusal.Errorf("the runbook's name is missing; write it first, like restart service=nginx")
	}
	values, err := ParseValues(rest)
	return RunbookCall{Runbook: strings.ToLower(name), Values: values}, err
}

// keyValue allows for the curly quotes that phones type.
var keyValue = regexp.MustCompile(`^(\w+)=(?:["“„]([^"“”]*)["“”]|'([^']*)'|([^\s"“„']\S*)?)(?:\s+|$)`)

// ParseValues reads what a person has written as key=value, and returns nil if that is nothing.
// What cannot be read is a [refusal.Error].
func ParseValues(typed string) (values map[string]string, err error) {
	if !utf8.ValidString(typed) { // JSON would put other characters in their place
		return nil, refusal.Errorf("the arguments have bytes that are not UTF-8; type them again, or set the terminal to UTF-8")
	}
	for typed = strings.TrimSpace(typed); typed != ""; {
		match := keyValue.FindStringSubmatch(typed)
		if match == nil {
			return nil, refusal.Errorf(`%q is not key=value; put a value with spaces in quotes`, text.Line(typed, 60))
		}
		name := strings.ToLower(match[1])
		if _, twice := values[name]; twice {
			return nil, refusal.Errorf("%s is given twice; keep one", text.Line(name, 40))
		}
		if values == nil {
			values = map[string]string{}
		}
		values[name], typed = match[2]+match[3]+match[4], typed[len(match[0]):]
	}
	return values, nil
}

// String returns the call as a person would write it.
func (c RunbookCall) String() string {
	words := []string{c.Runbook}
	for _, name := range slices.Sorted(maps.Keys(c.Values)) {
		value := c.Values[name]
		if strings.ContainsFunc(value, unicode.IsSpace) {
			value = `"` + value + `"`
		}
		words = append(words, name+"="+value)
	}
	return strings.Join(words, " ")
}

// scrubbed returns a copy without secrets.
func (c RunbookCall) scrubbed(tx *store.Tx) *RunbookCall {
	c.Source, c.Values = tx.Scrub(c.Source), maps.Clone(c.Values)
	for name, value := range c.Values {
		c.Values[name] = tx.Scrub(value)
	}
	return &c
}
