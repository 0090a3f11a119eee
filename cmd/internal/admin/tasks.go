package admin

import (
	"cmp"
	"slices"
	"strings"

	"countersign/channel/relay"
	"countersign/engine/control"
	"countersign/engine/module/page"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/taskboard"
)

type tasksPage struct {
	Statuses []taskboard.Status
	Tasks    []taskboard.Task
	// Timed are the schedules, and the tasks that wait for their time.
	Timed     []taskboard.Task
	MoreTimed bool
	Older     string
	Assignees []string
}

func (v *visit) tasks() (any, error) {
	data := tasksPage{Statuses: []taskboard.Status{
		taskboard.Todo, taskboard.InProgress, taskboard.InReview, taskboard.Blocked, taskboard.Done, taskboard.Failed, taskboard.Canceled,
	}}
	for _, a := range v.Agents().Agents {
		if a.Serves(v.By.Person.Name) && a.Idle() == "" {
			data.Assignees = append(data.Assignees, a.ID)
		}
	}
	tasks, err := taskboard.Page(v.DB, taskboard.Status(v.Query("status")), v.Before(), page.Rows+1)
	if err != nil {
		return nil, err
	}
	data.Tasks, data.Older = page.Paged(v.Visit, tasks, func(t taskboard.Task) int64 { return t.Number })
	if v.Query("status") != "" || v.Query("before") != "" {
		return data, nil
	}
	data.Timed, err = taskboard.Timed(v.DB, "", page.Rows+1)
	data.Timed, data.MoreTimed = data.Timed[:min(len(data.Timed), page.Rows)], len(data.Timed) > page.Rows
	data.Tasks = slices.DeleteFunc(data.Tasks, func(t taskboard.Task) bool {
		return slices.ContainsFunc(data.Timed, func(timed taskboard.Task) bool { return timed.ID == t.ID })
	})
	return data, err
}

type taskPage struct {
	control.TaskReport
	Story storyView
}

// Below is the task's tree, without the tasks that only run an approved call.
func (t *taskPage) Below() []control.Branch {
	return slices.DeleteFunc(slices.Clone(t.Tree), func(b control.Branch) bool { return b.Kind == taskboard.Action })
}

func (v *visit) task() (any, error) {
	report, err := control.ReportOnTask(v.DB, v.PathValue("id"))
	if err != nil {
		return nil, err
	}
	story, err := v.storyOf(report.ID)
	return &taskPage{report, story}, err
}

func (p *post) delegate() (string, error) {
	return p.writeAndSay(func(tx *store.Tx) (string, error) {
		names, err := p.Control.Names(tx)
		if err != nil {
			return "", err
		}
		spec := taskboard.Spec{Text: p.Field("text"), Acceptance: p.Field("acceptance"), ReportTo: relay.Address{Person: p.By.Person.Name}}
		var errs [5]error
		spec.Assignees, errs[0] = names.Assignees(p.PostForm["assignee"]...)
		spec.WaitFor, errs[1] = taskboard.ParseWaitFor(cmp.Or(p.Field("wait_for"), "all"))
		if typed := p.Field("budget"); typed != "" {
			spec.BudgetNano, errs[2] = taskboard.ParseBudget(typed)
		}
		if typed := p.Field("report_to"); typed != "" {
			spec.ReportTo, errs[3] = names.Address(typed)
		}
		if when := p.Field("when"); when != "" {
			if errs[4] = spec.SetZone(p.Field("timezone"), p.Settings().ZoneOf(p.By.Person.Name)); errs[4] == nil {
				errs[4] = spec.SetWhen(when, tx.Now)
			}
		}
		if err := cmp.Or(errs[:]...); err != nil {
			return "", err
		}
		submitted, err := p.Control.Submit(tx, p.By, control.Work{Task: spec})
		if err != nil {
			return "", err
		}
		p.Next = "/tasks/" + submitted.Task.ID
		if submitted.Task.IsTimed() {
			return p.Control.InWords(tx, p.By, submitted.Task, "set")
		}
		return "Gave " + submitted.Task.ID + " to " + submitted.Task.Assignee + ".", nil
	})
}

func (p *post) changeTask() (string, error) {
	id, text, by := p.PathValue("id"), p.Field("text"), p.By
	return p.writeAndSay(func(tx *store.Tx) (_ string, err error) {
		action, number, _ := strings.Cut(p.Action(), " ")
		// These take no text of their own, so what was typed beside them is kept as a comment.
		if text != "" && slices.Contains([]string{"pause", "resume", "cancel", "accept", "now"}, action) {
			if _, err := p.Control.Comment(tx, by, id, text); err != nil {
				return "", err
			}
		}
		switch action {
		case "pause", "resume", "reschedule":
			return p.changeTimed(tx, id, action)
		case "choose":
			if text != "" {
				return "", refusal.Errorf("nothing was chosen: clear the text to choose an option, or press Done to send it as your answer")
			}
			_, _, err = p.Control.Choose(tx, by, id, number)
		case "cancel":
			if err = p.MustBeConfirmed(); err == nil {
				_, err = p.Control.Cancel(tx, by, id)
			}
		case "reopen":
			err = p.reopen(tx, id, text)
		case "done":
			_, err = p.Control.Done(tx, by, id, text)
		case "accept", "sendback":
			_, err = p.Control.Review(tx, by, id, action == "accept", text)
		case "now":
			run, err := p.Control.RunNow(tx, by, id)
			return "Started " + run.ID + ".", err
		case "comment":
			_, err = p.Control.Comment(tx, by, id, text)
		default:
			err = page.ErrUnknownAction
		}
		return taskDeeds[action] + " " + id + ".", err
	})
}

// taskDeeds say what was done, and not where the task stands, which may have changed by the time they are read.
var taskDeeds = map[string]string{
	"choose": "Answered", "cancel": "Canceled", "reopen": "Reopened", "done": "Finished", "accept": "Accepted", "sendback": "Sent back", "comment": "Commented on",
}

// reopen asks first if that would stop work. The task may have started since its page was shown.
func (p *post) reopen(tx *store.Tx, id, comment string) error {
	t, err := taskboard.Get(tx, id)
	if err != nil {
		return err
	}
	if !t.Status.Ended() && t.Status != taskboard.Todo {
		if err := p.MustBeConfirmed(); err != nil {
			return err
		}
	}
	_, err = p.Control.Reopen(tx, p.By, id, comment)
	return err
}

func (p *post) changeTimed(tx *store.Tx, id, action string) (_ string, err error) {
	var t taskboard.Task
	switch action {
	case "pause":
		t, err = p.Control.PauseTimed(tx, p.By, id)
	case "resume":
		t, err = p.Control.ResumeTimed(tx, p.By, id)
	default:
		change := taskboard.Change{When: p.Field("when"), Timezone: p.Field("timezone")}
		t, err = p.Control.RescheduleAsTyped(tx, p.By, id, change, p.Field("report_to"))
	}
	if err != nil {
		return "", err
	}
	return p.Control.InWords(tx, p.By, t, action+"d")
}
