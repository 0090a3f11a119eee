package api

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"countersign/approvals"
	"countersign/engine/control"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
	"countersign/taskboard/schedule"
)

const (
	// LongestWait is how long a read of an ask can wait for its answer.
	LongestWait = 50 * time.Second
	answerPoll  = 200 * time.Millisecond
	tasksListed = 100
)

func (r *request) createAsk() (int, any, error) {
	var args struct {
		Text    string `json:"text"`
		Timeout string `json:"timeout"`
	}
	id, status, err := r.create(&args, func(tx *store.Tx) (string, error) {
		timeout, err := optional("timeout", args.Timeout, text.ParseDuration)
		if err != nil {
			return "", err
		}
		p, err := r.control.Ask(tx, r.token.actor(), "the API token "+r.token.Name, args.Text, timeout)
		return p.ID, err
	})
	if err != nil {
		return 0, nil, err
	}
	answer, err := r.answerTo(id)
	return status, answer, err
}

func (r *request) answerTo(id string) (control.Answer, error) {
	answer, err := control.AnswerTo(r.db, id)
	r.mask(&answer.Reason, &answer.Summary)
	return answer, err
}

func (r *request) readAsk() (int, any, error) {
	id, err := r.own("p", r.PathValue("id"))
	if err != nil {
		return 0, nil, err
	}
	wait, err := optional("wait", r.URL.Query().Get("wait"), text.ParseDuration)
	if err != nil {
		return 0, nil, err
	}
	if wait > 0 {
		select {
		case r.waiting <- struct{}{}:
			defer func() { <-r.waiting }()
		default:
			return 0, nil, problem{http.StatusTooManyRequests, "too many requests are waiting; try again later, or read without wait"}
		}
	}
	ctx, cancel := context.WithTimeout(r.Context(), min(wait, LongestWait))
	defer cancel()
	for {
		answer, err := r.answerTo(id)
		if err != nil || answer.State != approvals.Pending || !store.Sleep(ctx, answerPoll) {
			return http.StatusOK, answer, err
		}
	}
}

func (r *request) withdrawAsk() (int, any, error) {
	id, err := r.own("p", r.PathValue("id"))
	if err != nil {
		return 0, nil, err
	}
	if err := r.db.Write(r.Context(), func(tx *store.Tx) error { return r.control.Unask(tx, r.token.actor(), id) }); err != nil {
		return 0, nil, err
	}
	answer, err := r.answerTo(id)
	return http.StatusOK, answer, err
}

func (r *request) createTask() (int, any, error) {
	var args struct {
		Assignees []string     `json:"assignees"`
		Title     string       `json:"title"`
		Text      string       `json:"text"`
		WaitFor   string       `json:"wait_for"`
		Priority  numberOrWord `json:"priority,omitempty"`
		BudgetUSD json.Number  `json:"budget_usd,omitempty"`
		At        string       `json:"at,omitempty"`
		Timezone  string       `json:"timezone,omitempty"`
	}
	id, status, err := r.create(&args, func(tx *store.Tx) (string, error) {
		names, err := r.control.Names(tx)
		if err != nil {
			return "", err
		}
		if len(args.Assignees) == 0 {
			args.Assignees = []string{r.control.Agents().Default}
		}
		s := taskboard.Spec{Title: args.Title, Text: args.Text}
		var errs [6]error
		s.Assignees, errs[0] = names.Assignees(args.Assignees...)
		s.WaitFor, errs[1] = optional("wait_for", args.WaitFor, taskboard.ParseWaitFor)
		s.Priority, errs[2] = optional("priority", string(args.Priority), taskboard.ParsePriority)
		s.BudgetNano, errs[3] = optional("budget_usd", args.BudgetUSD.String(), taskboard.ParseBudget)
		s.ReportTo, errs[4] = optional("the token's report_to", r.token.ReportTo, names.Address)
		errs[5] = r.setTime(&s, args.At, args.Timezone, tx.Now)
		if err := errors.Join(errs[:]...); err != nil {
			return "", err
		}
		submitted, err := r.control.Submit(tx, control.Actor{Audit: r.token.actor()}, control.Work{Task: s, Token: r.token.Name})
		return submitted.Task.ID, err
	})
	if err != nil {
		return 0, nil, err
	}
	view, err := r.task(id)
	return status, view, err
}

// setTime makes a task wait for a single time. A token cannot make a schedule, which would go on for good after its revocation.
func (r *request) setTime(s *taskboard.Spec, at, zone string, now time.Time) (err error) {
	if at == "" && zone != "" {
		return refusal.Errorf("timezone: it is the zone of at; give that too, or leave it out")
	}
	s.At, err = optional("at", at, func(at string) (time.Time, error) {
		if err := s.SetZone(zone, r.control.Workflow.Settings().Zone); err != nil {
			return time.Time{}, err
		}
		return schedule.ParseMoment(at, now.In(s.Location()))
	})
	return err
}

// A numberOrWord is a JSON string, or any other value as it was written.
type numberOrWord string

func (n *numberOrWord) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, (*string)(n)) != nil {
		*n = numberOrWord(data)
	}
	return nil
}

// A taskView is what the API shows of a task.
type taskView struct {
	ID         string           `json:"id"`
	Title      string           `json:"title"`
	Assignee   string           `json:"assignee"`
	Status     taskboard.Status `json:"status"`
	WaitingFor []string         `json:"waiting_for"`
	Result     string           `json:"result"`
	CreatedAt  time.Time        `json:"created_at"`
	FinishedAt time.Time        `json:"finished_at,omitzero"`
	DueAt      time.Time        `json:"due_at,omitzero"`
}

func (r *request) task(id string) (taskView, error) {
	t, err := taskboard.Get(r.db, id)
	r.mask(&t.Title, &t.Result)
	return taskView{t.ID, t.Title, t.Assignee, t.Status, append([]string{}, t.WaitingFor...), t.Result, t.CreatedAt, t.FinishedAt, t.DueAt}, err
}

func (r *request) readTask() (int, any, error) {
	id, err := r.own("t", r.PathValue("id"))
	if err != nil {
		return 0, nil, err
	}
	view, err := r.task(id)
	return http.StatusOK, view, err
}

func (r *request) commentOnTask() (int, any, error) {
	id, err := r.own("t", r.PathValue("id"))
	if err != nil {
		return 0, nil, err
	}
	var args struct {
		Text string `json:"text"`
	}
	_, status, err := r.create(&args, func(tx *store.Tx) (string, error) {
		return commentPrefix(id) + rand.Text(), r.control.CommentAsToken(tx, r.token.actor(), r.token.Name, id, args.Text)
	})
	if err != nil {
		return 0, nil, err
	}
	view, err := r.task(id)
	return status, view, err
}

func (r *request) cancelTask() (int, any, error) {
	id, err := r.own("t", r.PathValue("id"))
	if err != nil {
		return 0, nil, err
	}
	err = r.db.Write(r.Context(), func(tx *store.Tx) error {
		t, err := taskboard.Get(tx, id)
		switch {
		case err != nil || t.Status == taskboard.Canceled: // a repeat changes nothing
			return err
		case t.Status.Ended():
			return problem{http.StatusConflict, "task " + t.ID + " is " + string(t.Status) + " already, so there is nothing to cancel"}
		}
		return r.control.CancelAsToken(tx, r.token.actor(), r.token.Name, t)
	})
	if err != nil {
		return 0, nil, err
	}
	view, err := r.task(id)
	return http.StatusOK, view, err
}

func (r *request) listTasks() (int, any, error) {
	before := r.URL.Query().Get("before")
	if before != "" {
		if _, err := r.own("t", before); err != nil {
			return 0, nil, err
		}
	}
	ids, err := store.Values[string](r.db, `SELECT resource FROM api_requests WHERE token = ?1 AND resource LIKE 't%'
		AND (?2 = '' OR number < (SELECT number FROM api_requests WHERE resource = ?2)) ORDER BY number DESC LIMIT ?3`,
		r.token.id, before, tasksListed)
	if err != nil {
		return 0, nil, err
	}
	views := make([]taskView, len(ids))
	for i, id := range ids {
		if views[i], err = r.task(id); err != nil {
			return 0, nil, err
		}
	}
	return http.StatusOK, views, nil
}

func optional[T any](field, typed string, parse func(string) (T, error)) (value T, err error) {
	if typed == "" {
		return value, nil
	}
	if value, err = parse(typed); err != nil {
		err = refusal.Errorf("%s: %v", field, err)
	}
	return value, err
}
