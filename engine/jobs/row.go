package jobs

import (
	"encoding/json"
	"fmt"
	"strings"

	"countersign/store/audit"
)

// A row is one of the audit's, taken apart: "call.done" has the noun "call" and the verb "done".
type row struct {
	audit.Entry
	noun, verb string
	detail     map[string]any
	// latest means that its subject has no newer row.
	latest bool
}

func newRow(e audit.Entry, latest bool) row {
	r := row{Entry: e, latest: latest}
	r.noun, r.verb, _ = strings.Cut(e.Action, ".")
	_ = json.Unmarshal(e.Detail, &r.detail) // a row without details still tells who did what
	return r
}

// field returns the first of the details that the row has.
func (r row) field(names ...string) string {
	for _, name := range names {
		if value := r.detail[name]; value != nil && value != "" {
			return fmt.Sprint(value)
		}
	}
	return ""
}

// personOf returns "" for an actor that is no person.
func personOf(a audit.Actor) string {
	if a.Name == "operator" {
		return Operator
	}
	if name, isPerson := strings.CutPrefix(a.Name, "person:"); isPerson {
		return name
	}
	return ""
}

// who names the actor at the start of a sentence.
func (r row) who() string {
	switch kind, name, _ := strings.Cut(r.Name, ":"); kind {
	case "person", "agent":
		return name
	case "operator":
		return "The operator"
	case "webhook":
		return "The webhook " + name
	case "token":
		return "The API token " + name
	}
	return "Countersign"
}

// where says how a person has reached the service.
func (r row) where() string {
	switch {
	case personOf(r.Actor) == "" || r.Channel == "":
		return ""
	case r.Channel == "admin":
		return " on the admin page"
	case r.Channel == "cli":
		return " on the command line"
	}
	return " on " + r.Channel
}

// nano returns the amount of a row about money, in billionths of a dollar.
func (r row) nano() int64 {
	amount, _ := r.detail["nano_usd"].(float64) // a row without one has cost nothing
	return int64(amount)
}
