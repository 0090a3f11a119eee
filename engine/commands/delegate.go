package commands

import (
	"regexp"
	"strings"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/control"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
)

func (r *Request) delegate() (channel.Text, error) {
	spec, err := r.assignees()
	if err != nil {
		return nil, err
	}
	if spec, err = withOptions(spec); err != nil {
		return nil, err
	}
	submitted, err := r.Control.Submit(r.Tx, r.By, control.Work{Task: spec, Files: r.Files})
	if err != nil {
		return nil, err
	}
	t := submitted.Task
	line := relay.Line("Task ", relay.Strong(t.ID), " is with ", strings.ReplaceAll(t.Assignee, ",", ", "), ": ", t.Title)
	if t.Kind == taskboard.Collector {
		line = relay.Lines(line, relay.Line("It waits for ", map[taskboard.WaitFor]string{
			taskboard.First: "the first", taskboard.Majority: "a majority", taskboard.All: "all", "": "all",
		}[t.WaitFor], " of its parts (", strings.Join(t.WaitingFor, ", "), ")."))
	}
	return r.WithPauseNote(relay.Lines(line, relay.Line("The answer will come here.")), t.Agents())
}

// assignees reads the list that starts the arguments, and leaves the rest as the text.
func (r *Request) assignees() (spec taskboard.Spec, err error) {
	names, err := r.Control.Names(r.Tx)
	if err != nil {
		return spec, err
	}
	list, rest := FirstWord(r.Args)
	// "ops, research do it" goes on with the list, but "ops, please do it" does not.
	for strings.HasSuffix(list, ",") {
		next, after := FirstWord(rest)
		if _, err := names.Assignees(strings.TrimRight(next, ":")); err != nil && text.Nearest(strings.Trim(next, ",:"), names.Agents) == "" || next == "" {
			break
		}
		list, rest = list+next, after
	}
	spec = taskboard.Spec{Text: rest, ReportTo: r.Address()}
	spec.Assignees, err = names.Assignees(strings.TrimRight(list, ":"))
	return spec, err
}

// withOptions takes the rule and the budget off the front of the text. With one
// assignee there is no rule, so a text can start with "first".
func withOptions(spec taskboard.Spec) (_ taskboard.Spec, err error) {
	for {
		word, rest := FirstWord(spec.Text)
		amount, isBudget := strings.CutPrefix(strings.ToLower(word), "budget=")
		rule, notRule := taskboard.ParseWaitFor(word)
		switch {
		case isBudget && spec.BudgetNano == 0:
			if spec.BudgetNano, err = taskboard.ParseBudget(amount); err != nil {
				return spec, err
			}
		case notRule == nil && spec.WaitFor == "" && len(spec.Assignees) > 1:
			spec.WaitFor = rule
		default:
			return spec, nil
		}
		spec.Text = rest
	}
}

// quotedSchedule allows for the curly quotes that phones type.
var quotedSchedule = regexp.MustCompile("^(?s)(?:[\"“”„'‘’`]([^\"“”„'‘’`]*)[\"“”'‘’`]|(@every\\s+\\S+|@\\w+|(?:[\\d*][\\w*/,-]*\\s+){2}(?:[\\w*/,?-]+\\s+){2}[\\w*/,?-]+))\\s*(.*)$")

func (r *Request) schedule() (channel.Text, error) {
	spec, err := r.assignees()
	if err != nil {
		return nil, err
	}
	match := quotedSchedule.FindStringSubmatch(spec.Text)
	if match == nil || strings.TrimSpace(match[1]+match[2]) == "" {
		return nil, refusal.Errorf(`write it like this: schedule ops "30 2 * * *" TEXT, with the schedule in quotes`)
	}
	spec.Schedule, spec.Text = strings.TrimSpace(match[1]+match[2]), match[3]
	if spec, err = withOptions(spec); err != nil {
		return nil, err
	}
	submitted, err := r.Control.Submit(r.Tx, r.By, control.Work{Task: spec})
	if err != nil {
		return nil, err
	}
	t := submitted.Task
	return r.WithPauseNote(relay.Lines(
		relay.Line("Task ", relay.Strong(t.ID), " is scheduled for ", t.Assignee, ": ", t.Title),
		relay.Line("It runs next on ", text.Time(t.DueAt, r.Settings().Zone), ", and reports here. ",
			relay.Command("now "+t.ID), " runs it at once, and ", relay.Command("cancel "+t.ID), " ends it."),
	), t.Agents())
}
