package runbook

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"countersign/approvals"
	"countersign/engine/instance"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
)

const (
	// mostSteps counts commands, those for a failure and those of nested runbooks included.
	mostSteps = 20
	// mostLevels is how deep runbooks of steps may be nested, counting the outermost.
	mostLevels = 3
)

var _ instance.Composer = Config{}

func (r Runbook) hasSteps() bool { return len(r.Steps) > 0 }

// templates returns all that a parameter can stand in.
func (r Runbook) templates() []string { return slices.Concat(r.Command, r.Steps, r.OnFailure) }

// A step is one command that a runbook of steps comes down to.
type step struct {
	Runbook
	name string
	// path has the calls that lead to it from the outermost runbook, as they are written.
	path []taskboard.RunbookCall
	// onFailure means that it runs only after one of the steps from index from to before index to has failed.
	onFailure bool
	from, to  int

	// These are set for a call.
	values map[string]string
	argv   []string
}

// outline returns a runbook's steps, and after them those for a failure, of which the innermost come first.
func (c Config) outline(name string) ([]step, error) {
	o := outliner{config: c}
	err := o.add([]string{name}, nil, false)
	return slices.Concat(o.steps, o.onFailure), err
}

type outliner struct {
	config           Config
	steps, onFailure []step
}

// add adds the commands of the last of the names, which are the runbooks that the path leads through.
func (o *outliner) add(names []string, path []taskboard.RunbookCall, onFailure bool) error {
	name := names[len(names)-1]
	r, chain := o.config[name], strings.Join(names, " → ")
	switch {
	case slices.Index(names, name) < len(names)-1:
		return fmt.Errorf("has a cycle, %s; remove one of those steps", chain)
	case !r.hasSteps() && len(o.steps)+len(o.onFailure) == mostSteps:
		return fmt.Errorf("comes to more than %d commands, counting on_failure and nested steps; join some in a script", mostSteps)
	case !r.hasSteps() && onFailure:
		o.onFailure = append(o.onFailure, step{Runbook: r, name: name, path: path, onFailure: true})
		return nil
	case !r.hasSteps():
		o.steps = append(o.steps, step{Runbook: r, name: name, path: path})
		return nil
	case len(names) > mostLevels:
		return fmt.Errorf("nests runbooks of steps more than %d deep, %s; list the inner steps directly", mostLevels, chain)
	case onFailure && len(r.OnFailure) > 0:
		return fmt.Errorf("runs %s on failure, which has an on_failure of its own; name its steps directly", name)
	}
	from := len(o.steps)
	if err := o.addAll(r.Steps, names, path, onFailure); err != nil {
		return err
	}
	first := len(o.onFailure)
	if err := o.addAll(r.OnFailure, names, path, true); err != nil {
		return err
	}
	for i := first; i < len(o.onFailure); i++ {
		o.onFailure[i].from, o.onFailure[i].to = from, len(o.steps)
	}
	return nil
}

func (o *outliner) addAll(written, names []string, path []taskboard.RunbookCall, onFailure bool) error {
	for _, each := range written {
		call, err := o.config.parseStep(each)
		if err != nil {
			return err
		}
		if err := o.add(append(slices.Clip(names), call.Runbook), append(slices.Clip(path), call), onFailure); err != nil {
			return err
		}
	}
	return nil
}

func (c Config) parseStep(written string) (taskboard.RunbookCall, error) {
	call, err := taskboard.ParseRunbookCall(written)
	if _, known := c[call.Runbook]; err == nil && !known {
		err = fmt.Errorf("there is no runbook %q; %s", text.Line(call.Runbook, 60), text.Suggest(call.Runbook, c.names()))
	}
	return call, err
}

// stepsOf is [Config.outline] for settings that have been checked. A runbook with a command has none.
func (c Config) stepsOf(name string) []step {
	if !c[name].hasSteps() {
		return nil
	}
	steps, _ := c.outline(name) // settings with an error are never in force
	return steps
}

// within returns the runbooks that a call of the named one runs, each once.
func (c Config) within(name string) (names []string) {
	for _, s := range c.stepsOf(name) {
		for _, call := range s.path {
			if !slices.Contains(names, call.Runbook) {
				names = append(names, call.Runbook)
			}
		}
	}
	return names
}

// PartsOf implements [instance.Composer].
func (c Config) PartsOf(tool string) (parts []approvals.Part) {
	name, isRunbook := strings.CutPrefix(tool, toolPrefix)
	if !isRunbook {
		return nil
	}
	for _, each := range c.within(name) {
		parts = append(parts, approvals.Part{Tool: toolName(each), ReadOnly: c[each].ReadOnly})
	}
	return parts
}

// timeLimit returns how long a call may run, with all of its steps.
func (c Config) timeLimit(name string) (sum time.Duration) {
	for _, s := range c.stepsOf(name) {
		sum += s.timeLimit()
	}
	return cmp.Or(sum, c[name].timeLimit())
}

// journalOf returns the journal with which a call starts.
func (c Config) journalOf(name string) (journal approvals.Steps) {
	for _, s := range c.stepsOf(name) {
		journal = append(journal, approvals.Step{Runbook: s.name, OnFailure: s.onFailure, State: approvals.StepWaiting})
	}
	return journal
}

// fill returns the steps of a call, with their values and commands. What is wrong with a value is a [refusal.Error].
func (c Config) fill(name string, given map[string]string) ([]step, error) {
	steps, err := c.outline(name)
	if err != nil {
		return nil, err
	}
	if len(steps) == 0 || !c[name].hasSteps() {
		return nil, errors.New("it has no steps")
	}
	outermost, err := c[name].complete(given)
	if err != nil {
		return nil, err
	}
	for i := range steps {
		s := &steps[i]
		s.values = outermost
		for _, call := range s.path {
			callee := c[call.Runbook]
			if s.values, err = callee.complete(callee.handDown(call, s.values)); err != nil {
				return nil, refusal.Errorf("for the step %s, %s", call.Runbook, err)
			}
		}
		s.argv = s.command(s.values)
	}
	return steps, nil
}

// handDown returns the values that a step gives the runbook. The step has been split into
// values before the caller's are filled in, so none of those can add or end one.
func (r Runbook) handDown(call taskboard.RunbookCall, callers map[string]string) map[string]string {
	given := map[string]string{}
	for name, value := range call.Values {
		given[name] = fmt.Sprint(r.Params[name].typed(expand(value, callers)))
	}
	return given
}

// callText returns a call as a person would write it.
func callText(name string, values map[string]string) string {
	for _, param := range slices.Sorted(maps.Keys(values)) {
		name += " " + param + "=" + text.Command([]string{values[param]})
	}
	return name
}

// overview returns a runbook's command, or its steps, on one line.
func (r Runbook) overview() string {
	switch {
	case !r.hasSteps():
		return text.Command(r.Command)
	case len(r.OnFailure) == 0:
		return strings.Join(r.Steps, " → ")
	}
	return strings.Join(r.Steps, " → ") + "; on failure: " + strings.Join(r.OnFailure, " → ")
}
