package toolbox

import (
	"encoding/json"
	"time"

	"countersign/approvals"
	"countersign/channel/people"
	"countersign/store/refusal"
	"countersign/store/text"
)

// A Runbook is what the engine knows of a set whose one tool runs a command of the operator's. Its functions may be called while the
// settings are only being checked. What is wrong with the values is a [refusal.Error].
type Runbook struct {
	Name string
	// TimeLimit is how long a call may run, which the tool enforces itself.
	TimeLimit time.Duration
	// Steps is the journal with which a call starts, if it is a runbook of steps.
	Steps approvals.Steps
	// Serves reports whether a person may call it with the run command.
	Serves func(people.Person) bool
	// Check refuses unknown and missing parameters, and wrong values other than those for which unfilled is true.
	Check func(values map[string]string, unfilled func(value string) bool) error
	// Args returns the values in the form in which a model gives them.
	Args func(values map[string]string) (json.RawMessage, error)
}

// FindRunbook returns the set of the named runbook. An unknown name is a [refusal.Error].
func FindRunbook(sets []Set, name string) (Set, error) {
	var names []string
	for _, set := range sets {
		if set.Runbook == nil {
			continue
		}
		if set.Runbook.Name == name {
			return set, nil
		}
		names = append(names, set.Runbook.Name)
	}
	if len(names) == 0 {
		return Set{}, refusal.Errorf("there is no runbook %q; define it under [runbooks] in countersign.toml", text.Line(name, 60))
	}
	return Set{}, refusal.Errorf("there is no runbook %q; %s", text.Line(name, 60), text.Suggest(name, names))
}
