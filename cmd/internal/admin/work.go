package admin

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"countersign/channel/relay"
	"countersign/engine/budget"
	"countersign/engine/control"
	"countersign/engine/model"
	"countersign/engine/module/page"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/store/text"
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
		return "Task " + submitted.Task.ID + " is with " + submitted.Task.Assignee + ".", nil
	})
}

func (p *post) changeTask() (string, error) {
	id, text, by := p.PathValue("id"), p.Field("text"), p.By
	return p.writeAndSay(func(tx *store.Tx) (_ string, err error) {
		action, number, _ := strings.Cut(p.Field("action"), " ")
		switch action {
		case "pause", "resume", "reschedule":
			return p.changeTimed(tx, id, action)
		case "choose":
			_, _, err = p.Control.Choose(tx, by, id, number)
		case "cancel":
			_, err = p.Control.Cancel(tx, by, id)
		case "reopen":
			_, err = p.Control.Reopen(tx, by, id, text)
		case "done":
			_, err = p.Control.Done(tx, by, id, text)
		case "accept", "sendback":
			_, err = p.Control.Review(tx, by, id, action == "accept", text)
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

func (v *visit) runs() (any, error) {
	var data struct {
		Runs  []control.Run
		Older string
		Chart chart
	}
	runs, err := control.RunsBefore(v.DB, v.Before(), page.Rows+1)
	data.Runs, data.Older = page.Paged(v.Visit, runs, func(r control.Run) int64 { return r.Number })
	today := text.WallClock(time.Now().In(v.Settings().Zone)) // in UTC, every day has 24 hours
	spend, spendErr := budget.Since(v.DB, budget.DayOf(today.AddDate(0, 0, 1-chartDays), today.Location()))
	data.Chart = newChart(spend, today)
	return data, errors.Join(err, spendErr)
}

func (v *visit) run() (any, error) {
	var data struct {
		control.RunReport
		Files   control.RunFiles
		Journal []model.Message
	}
	var err error
	if data.RunReport, err = control.ReportOnRun(v.DB, v.PathValue("id")); err != nil {
		return nil, err
	}
	if data.Files, err = v.Control.FilesOf(v.DB, data.Run); err != nil {
		return nil, err
	}
	data.Journal, err = control.Journal(v.DB, data.Run)
	return data, err
}

// undo takes back the file changes of the run or the earlier undo that the button names.
func (p *post) undo() (string, error) {
	var asked control.Undo
	err := p.Write(func(tx *store.Tx) (err error) {
		asked, err = p.Control.Undo(tx, p.By, p.Field("of"), relay.Address{})
		return err
	})
	if err != nil {
		return "", err
	}
	ended, err := p.Control.FinishUndo(p.Context(), p.DB, asked.ID)
	switch {
	case p.Context().Err() != nil:
		return "The undo takes longer, and goes on. Reload this page to see how it ends.", nil //nolint:nilerr // only the wait has ended
	case err != nil:
		return "", err
	case ended.State != control.UndoDone:
		return "", refusal.Error(strings.Join(ended.Lines, " "))
	}
	return ended.Lines[0], nil
}

// The chart's dimensions are in the units of its SVG.
const (
	chartDays   = 14
	chartHeight = 150.0
	dayWidth    = 50
	colours     = 6
)

// A chart is spend per day, stacked by agent.
type chart struct {
	Days    []chartDay
	Agents  []chartSeries
	TopNano int64
}

type chartDay struct {
	X     int
	Label string
	Nano  int64
	Bars  []chartBar
}

type chartBar struct {
	chartSeries
	Y, Height float64
}

type chartSeries struct {
	Agent  string
	Colour int
	Nano   int64
}

func newChart(spend []budget.Spend, today time.Time) chart {
	var c chart
	byAgent, byDay := map[string]int64{}, map[budget.Day]int64{}
	for _, s := range spend {
		byAgent[s.Agent] += s.Nano
		byDay[s.Day] += s.Nano
		c.TopNano = max(c.TopNano, byDay[s.Day])
	}
	colour := map[string]int{}
	for i, id := range slices.Sorted(maps.Keys(byAgent)) {
		colour[id] = i % colours
		c.Agents = append(c.Agents, chartSeries{id, colour[id], byAgent[id]})
	}
	for i := range chartDays {
		date := today.AddDate(0, 0, i+1-chartDays)
		name := budget.DayOf(date, today.Location())
		day, y := chartDay{X: i * dayWidth, Label: date.Format("2 Jan"), Nano: byDay[name]}, chartHeight
		for _, s := range spend {
			if s.Day == name {
				height := chartHeight * float64(s.Nano) / float64(c.TopNano)
				y -= height
				day.Bars = append(day.Bars, chartBar{chartSeries{s.Agent, colour[s.Agent], s.Nano}, y, height})
			}
		}
		c.Days = append(c.Days, day)
	}
	return c
}
