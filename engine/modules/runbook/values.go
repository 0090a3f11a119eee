package runbook

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"countersign/channel/people"
	"countersign/engine/internal/toolbox"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
)

func (c Config) forEngine(name string) *toolbox.Runbook {
	r := c[name]
	return &toolbox.Runbook{
		Name: name, TimeLimit: c.timeLimit(name), Steps: c.journalOf(name), Check: r.checkTyped, Args: r.args,
		Serves: func(person people.Person) bool { return c.closedTo(person, name) == "" },
	}
}

// Typed returns the arguments that a person has written as key=value, in the form in
// which a model gives them. What cannot be read is a [refusal.Error].
func (r Runbook) Typed(content string) (json.RawMessage, error) {
	values, err := taskboard.ParseValues(content)
	if err != nil {
		return nil, err
	}
	return r.args(values)
}

func (r Runbook) args(values map[string]string) (json.RawMessage, error) {
	args := map[string]any{}
	for name, value := range values {
		args[name] = r.Params[name].typed(value)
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

// checkTyped is [toolbox.Runbook.Check].
func (r Runbook) checkTyped(values map[string]string, unfilled func(string) bool) error {
	if err := r.checkNames(values); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if unfilled(values[name]) {
			continue
		}
		if problem := r.valueProblem(name, fmt.Sprint(r.Params[name].typed(values[name]))); problem != "" {
			return refusal.Errorf("%s %s", name, problem)
		}
	}
	return nil
}

// checkNames refuses a value for which there is no parameter, and a parameter that lacks its value.
func (r Runbook) checkNames(given map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if _, known := r.Params[name]; !known {
			return refusal.Errorf("there is no parameter %q; %s", text.Line(name, 40), text.Suggest(name, r.paramNames()))
		}
	}
	for _, name := range r.paramNames() {
		if _, isGiven := given[name]; !isGiven && r.Params[name].Default == "" {
			return refusal.Errorf("%s is missing; give %s=%s", name, name, r.Params[name].shape())
		}
	}
	return nil
}
