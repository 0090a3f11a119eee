package admin

import (
	"cmp"

	"countersign/channel/relay"
	"countersign/engine/control"
	"countersign/engine/module/page"
	"countersign/store"
	"countersign/taskboard"
)

type tasksPage struct {
	Statuses  []taskboard.Status
	Tasks     []taskboard.Task
	Older     string
	Assignees []string
}

func (v *visit) tasks() (any, error) {
	data := tasksPage{Statuses: []taskboard.Status{
		taskboard.Todo, taskboard.InProgress, taskboard.InReview, taskboard.Blocked, taskboard.Done, taskboard.Failed, taskboard.Canceled,
	}}
	for _, a := range v.Agents().Agents {
		if a.Serves(v.by.Person.Name) && a.Idle() == "" {
			data.Assignees = append(data.Assignees, a.ID)
		}
	}
	tasks, err := taskboard.Page(v.DB, taskboard.Status(v.Query("status")), v.Before(), page.Rows+1)
	data.Tasks, data.Older = page.Paged(v.Visit, tasks, func(t taskboard.Task) int64 { return t.Number })
	return data, err
}

func (v *visit) task() (any, error) {
	report, err := control.ReportOnTask(v.DB, v.PathValue("id"))
	return &report, err
}

func (p *post) delegate() (string, error) {
	return p.writeAndSay(func(tx *store.Tx) (string, error) {
		names, err := p.Control.Names(tx)
		if err != nil {
			return "", err
		}
		spec := taskboard.Spec{Text: p.Field("text"), Acceptance: p.Field("acceptance"), ReportTo: relay.Address{Person: p.By.Person.Name}}
		var errs [4]error
		spec.Assignees, errs[0] = names.Assignees(p.PostForm["assignee"]...)
		spec.WaitFor, errs[1] = taskboard.ParseWaitFor(cmp.Or(p.Field("wait_for"), "all"))
		if typed := p.Field("budget"); typed != "" {
			spec.BudgetNano, errs[2] = taskboard.ParseBudget(typed)
		}
		if typed := p.Field("report_to"); typed != "" {
			spec.ReportTo, errs[3] = names.Address(typed)
		}
		if err := cmp.Or(errs[:]...); err != nil {
			return "", err
		}
		submitted, err := p.Control.Submit(tx, p.By, control.Work{Task: spec})
		if err != nil {
			return "", err
		}
		p.Next = "/tasks/" + submitted.Task.ID
		return "Task " + submitted.Task.ID + " is with " + submitted.Task.Assignee + ".", nil
	})
}

func (p *post) changeTask() (string, error) {
	id, text, by := p.PathValue("id"), p.Field("text"), p.By
	return p.writeAndSay(func(tx *store.Tx) (_ string, err error) {
		switch p.Field("action") {
		case "cancel":
			_, err = p.Control.Cancel(tx, by, id)
		case "reopen":
			_, err = p.Control.Reopen(tx, by, id, text)
		case "done":
			_, err = p.Control.Done(tx, by, id, text)
		case "accept", "sendback":
			_, err = p.Control.Review(tx, by, id, p.Field("action") == "accept", text)
		case "now":
			var run taskboard.Task
			run, err = p.Control.RunNow(tx, by, id)
			id = run.ID
		case "comment":
			_, err = p.Control.Comment(tx, by, id, text)
		default:
			err = page.ErrUnknownAction
		}
		if err != nil {
			return "", err
		}
		t, err := taskboard.Get(tx, id)
		return "Saved. Task " + t.ID + " is " + t.Standing() + ".", err
	})
}
