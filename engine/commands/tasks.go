package commands

import (
	"cmp"
	"slices"
	"strings"

	"countersign/channel"
	"countersign/channel/markup"
	"countersign/channel/relay"
	"countersign/engine/control"
	"countersign/engine/internal/chatcontext"
	"countersign/engine/module"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
)

const maxQuoteLength = 1000

// mayShow reports whether the task's text may be posted where the request came from.
func (r *Request) mayShow(t taskboard.Task) bool {
	return r.By.MaySee(r.Tx, t) && (r.Place.Direct || !control.IsPrivateTask(r.Tx, t))
}

func (r *Request) title(t taskboard.Task) string {
	if !r.mayShow(t) {
		return "(private)"
	}
	return t.Title
}

func (r *Request) done() (channel.Text, error) {
	id, answer := FirstWord(r.Args)
	t, err := r.Control.Done(r.Tx, r.By, id, answer)
	if t.Acceptance != "" && t.Status != taskboard.InReview {
		return Say("Task ", t.ID, " is up for review: ", r.title(t)), err
	}
	return Say("Marked task ", t.ID, " as done: ", r.title(t)), err
}

func (r *Request) choose() (channel.Text, error) {
	id, number := FirstWord(r.Args)
	t, option, err := r.Control.Choose(r.Tx, r.By, id, number)
	if !r.mayShow(t) {
		option = "option " + number
	}
	return Say("Your answer to ", t.ID, ": ", option), err
}

func review(accept bool) func(*Request) (channel.Text, error) {
	return func(r *Request) (channel.Text, error) {
		id, comment := FirstWord(r.Args)
		t, err := r.Control.Review(r.Tx, r.By, id, accept, comment)
		if err != nil {
			return nil, err
		}
		if !accept {
			return Say("Sent task ", t.ID, " back to ", t.Assignee, "."), nil
		}
		reply := []any{"Accepted task ", t.ID, "."}
		for _, m := range module.Each[AcceptHinter](r.Modules) {
			if hint := m.HintAfterAccept(r, t); hint != nil {
				reply = append(append(reply, " "), hint...)
			}
		}
		return Say(reply...), nil
	}
}

func (r *Request) reopen() (channel.Text, error) {
	id, comment := FirstWord(r.Args)
	t, err := r.Control.Reopen(r.Tx, r.By, id, comment)
	return Say("Reopened task ", t.ID, "; it is ", t.Standing(), "."), err
}

func (r *Request) now() (channel.Text, error) {
	t, err := r.Control.RunNow(r.Tx, r.By, r.Args)
	if err != nil {
		return nil, err
	}
	return nil, r.openThread(t, relay.Line("Running now as task ", t.ID, ": ", r.title(t)))
}

func (r *Request) comment() (channel.Text, error) {
	id, content := FirstWord(r.Args)
	t, err := r.Control.Comment(r.Tx, r.By, id, content)
	if t.Kind == taskboard.Recurring {
		return Say("Added your comment to ", t.ID, ". Its runs do not read comments; ", relay.Command("reschedule "+t.ID+" text=TEXT"), " changes what they do."), err
	}
	return Say("Added your comment to task ", t.ID, "."), err
}

func (r *Request) snooze() (channel.Text, error) {
	id, howLong := FirstWord(r.Args)
	if t, err := taskboard.Get(r.Tx, id); err == nil && t.Kind == taskboard.Reminder {
		return r.change(id, taskboard.Change{When: cmp.Or(howLong, "1d")}, "")
	}
	until, err := r.Control.Snooze(r.Tx, r.By, id, howLong)
	return Say("No reminder about ", id, " before ", text.Time(until, r.Settings().Zone), "."), err
}

func (r *Request) cancel() (channel.Text, error) {
	t, err := r.Control.Cancel(r.Tx, r.By, r.Args)
	if err != nil {
		return nil, err
	}
	running, err := control.RunbooksOf(r.Tx, t.ID)
	if t.Remind {
		return Say("Canceled reminder ", t.ID, ": ", r.title(t)), err
	}
	return append(Say("Canceled task ", t.ID, ": ", r.title(t)), stillRunning(running)...), err
}

func (r *Request) tasks() (channel.Text, error) {
	tasks, err := taskboard.Current(r.Tx, ListRows+1)
	if err != nil || len(tasks) == 0 {
		return Say("There are no open or recent tasks. ", relay.Command("delegate AGENT TEXT"), " makes one."), err
	}
	var rows []channel.Block
	for _, t := range tasks {
		rows = append(rows, relay.Line("• ", t.ID, " · ", t.Standing(), " · ", t.Assignee, " · ", r.title(t)))
	}
	return Listing("Tasks", rows, "countersign task list"), nil
}

func (r *Request) task() (channel.Text, error) {
	t, err := control.ReportOnTask(r.Tx, r.Args)
	if err != nil {
		return nil, err
	}
	if t.Assessed != nil && !r.mayShow(t.Task) {
		return nil, refusal.Errorf("task %s is the security agent's, so only an approver can read it, in their direct chat", t.ID)
	}
	if !r.By.MaySee(r.Tx, t.Task) {
		return nil, refusal.Errorf("task %s was given in %s's direct chat, so only they and approvers can read it", t.ID, t.Requester)
	}
	if !r.mayShow(t.Task) {
		return nil, refusal.Errorf("task %s was given in a direct chat, so it is not shown in a room; ask for it in your direct chat", t.ID)
	}
	// A schedule may have been private for some of its runs, and when its comments were written.
	t.Tree = slices.DeleteFunc(t.Tree, func(b control.Branch) bool { return b.Kind != taskboard.Action && !r.mayShow(b.Task) })
	if t.IsTimed() && (!r.Place.Direct || r.By.MayManage(t.Task, "") != nil) {
		t.Comments = nil
	}
	facts := []channel.Block{relay.Line(relay.Strong("Task "+t.ID), ": ", t.Title)}
	for _, fact := range t.Facts(r.Settings().Zone) {
		facts = append(facts, relay.Line(fact.Name, ": ", fact.Value))
	}
	content := channel.Text{relay.Lines(facts...)}
	if t.Text != t.Title {
		content = append(content, quote(t.Text))
	}
	if t.Event != nil {
		content = append(content, relay.Line("Payload:"), channel.Code("", markup.Visible(text.Shorten(t.Event.Payload, maxQuoteLength))))
	}
	if t.Result != "" {
		content = append(content, relay.Line("Result:"), quote(t.Result))
	}
	return content, nil
}

func quote(content string) channel.Block {
	return channel.Block{Kind: channel.QuoteBlock, Spans: []channel.Span{{Text: text.Shorten(content, maxQuoteLength)}}}
}

func (r *Request) delegate() (channel.Text, error) {
	spec, err := r.assignees()
	if err != nil {
		return nil, err
	}
	if spec, err = withOptions(spec); err != nil {
		return nil, err
	}
	submitted, err := r.Control.Submit(r.Tx, r.By, control.Work{Task: spec, Files: chatcontext.FilesOf(r.Incoming)})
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
	return nil, r.openThread(t, relay.Lines(line, relay.Line("The answer will come here.")))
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
		_, unknown := names.Assignees(strings.TrimRight(next, ":"))
		if isName := unknown == nil || text.Nearest(strings.Trim(next, ",:"), names.Agents) != ""; next == "" || !isName {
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
