package control

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/workflow"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
)

const defaultSnooze = 24 * time.Hour

// Names returns the agents, people and channels that a task may refer to.
func (c *Control) Names(q store.Querier) (taskboard.Names, error) { return c.Workflow.Names(q) }

// MayManage lets a task be managed by whoever asked for it, and by approvers.
func (a Actor) MayManage(t taskboard.Task, verb string) error {
	if t.Requester == a.Person.Name || a.IsApprover() {
		return nil
	}
	return a.MustBeApprover(verb + " someone else's task")
}

// MaySee keeps what someone gave out in their direct chat from other members.
func (a Actor) MaySee(q store.Querier, t taskboard.Task) bool {
	return !t.ReportTo.Place.Direct && !IsPrivateTask(q, t) || a.performs(t) || a.MayManage(t, "") == nil
}

func (a Actor) performs(t taskboard.Task) bool {
	return t.Kind == taskboard.ForPerson && (t.Assignee == taskboard.Anyone || a.Person.In([]string{strings.TrimPrefix(t.Assignee, "@")}))
}

// openTask returns a task that has not ended, and that the actor manages or is to do.
func (a Actor) openTask(q store.Querier, id, verb string) (taskboard.Task, error) {
	t, err := taskboard.Get(q, id)
	switch {
	case err != nil:
		return t, err
	case t.Status.Ended():
		return t, refusal.Errorf("task %s is %s already", t.ID, t.Status)
	case a.performs(t) && t.Status != taskboard.InReview:
		return t, nil
	}
	return t, a.MayManage(t, verb)
}

// Cancel ends a task, stops its run, withdraws its proposals and cancels its children.
func (c *Control) Cancel(tx *store.Tx, by Actor, id string) (taskboard.Task, error) {
	t, err := taskboard.Get(tx, id)
	if err == nil && by.isRemindedByOther(t) {
		if err := c.Workflow.Cancel(tx, by.Audit, t, "canceled by "+by.Name()); err != nil {
			return t, err
		}
		return t, c.tellRequester(tx, by, t, "Canceled by "+by.Name()+".")
	}
	t, err = by.openTask(tx, id, "cancel")
	if err == nil && t.Assignee != "@"+by.Person.Name { // it is not theirs alone to do
		err = by.MayManage(t, "cancel")
	}
	if err != nil {
		return t, err
	}
	if err := c.Workflow.Cancel(tx, by.Audit, t, "canceled by "+by.Name()); err != nil {
		return t, err
	}
	return t, c.Workflow.TellWhoWaits(tx, t, by.Name(), "Canceled by "+by.Name()+".")
}

// Done finishes a task, with the answer as its result. One in review is accepted,
// unless the actor is who was to do it.
func (c *Control) Done(tx *store.Tx, by Actor, id, answer string) (taskboard.Task, error) {
	t, err := by.openTask(tx, id, "finish")
	switch {
	case err != nil:
		return t, err
	case t.Status == taskboard.InReview && by.performs(t):
		// A second press of Done must not pass for a verdict.
		return t, refusal.Errorf("task %s is in review already; accept or sendback gives the verdict", t.ID)
	case t.Status == taskboard.InReview:
		return t, c.Workflow.Accept(tx, by.Audit, t, by.Name())
	case t.Kind == taskboard.Action || t.Kind == taskboard.Recurring:
		return t, refusal.Errorf("task %s cannot be done by hand; cancel ends it", t.ID)
	case t.Status == taskboard.Blocked && by.MayManage(t, "") != nil:
		return t, refusal.Errorf("task %s is %s", t.ID, t.Standing())
	case t.Question && strings.TrimSpace(answer) == "":
		answer = by.Name() + " marked the question as done, without an answer."
	case strings.TrimSpace(answer) != "": // the agent that waits for it acts on these words
		if err := taskboard.AddAsker(tx, &t, by.Person.Name); err != nil {
			return t, err
		}
	}
	return t, c.Workflow.Complete(tx, by.Audit, t, by.Name(), answer)
}

// Choose answers a question with one of its options, given by its number.
func (c *Control) Choose(tx *store.Tx, by Actor, id, number string) (t taskboard.Task, option string, err error) {
	if t, err = taskboard.Get(tx, id); err != nil {
		return t, "", err
	}
	n, _ := strconv.Atoi(number) // no option has the number 0
	switch {
	case len(t.Options) == 0:
		return t, "", refusal.Errorf("task %s has no options; done %[1]s ANSWER answers it", t.ID)
	case t.Status == taskboard.Done:
		return t, "", refusal.Errorf("nothing changed: question %s has been answered already", t.ID)
	case n < 1 || n > len(t.Options):
		return t, "", refusal.Errorf("question %s has the options 1 to %d; give one of those numbers, or your own answer with done %[1]s ANSWER", t.ID, len(t.Options))
	}
	t, err = c.Done(tx, by, id, t.Options[n-1])
	if err != nil {
		return t, "", err
	}
	return t, t.Options[n-1], nil
}

// Review accepts a task that is in review, or sends it back with a comment.
func (c *Control) Review(tx *store.Tx, by Actor, id string, accept bool, comment string) (taskboard.Task, error) {
	t, err := taskboard.Get(tx, id)
	switch {
	case err != nil:
		return t, err
	case t.Status != taskboard.InReview:
		return t, refusal.Errorf("nothing changed: task %s is %s, not in review", t.ID, t.Status)
	case !accept:
		return c.Reopen(tx, by, id, comment)
	}
	if err := by.MayManage(t, "accept"); err != nil {
		return t, err
	}
	return t, c.Workflow.Accept(tx, by.Audit, t, by.Name())
}

// Reopen starts a task again, with a comment for its assignee if one is given.
func (c *Control) Reopen(tx *store.Tx, by Actor, id, comment string) (taskboard.Task, error) {
	t, err := taskboard.Get(tx, id)
	if err == nil && (!by.performs(t) || t.Status != taskboard.InProgress) {
		err = by.MayManage(t, "reopen")
	}
	note := "Reopened by " + by.Name() + "."
	switch {
	case err != nil:
		return t, err
	case t.Kind == taskboard.Action:
		return t, refusal.Errorf("task %s ran an approved call, which runs once at most; ask the agent again for a new card", t.ID)
	case t.Status == taskboard.Todo:
		return t, refusal.Errorf("task %s is todo already", t.ID)
	case t.Result == taskboard.FileRemoved:
		return t, refusal.Errorf("the file of task %s was removed; put it back to reopen it", t.ID)
	case t.Status == taskboard.InReview:
		note, comment = "Sent back by "+by.Name()+".", "Sent back: "+cmp.Or(comment, "the result was not accepted.")
	}
	if t, err = takeOver(tx, by, t); err != nil {
		return t, err
	}
	if comment != "" {
		if err := taskboard.AddComment(tx, by.Audit, t, comment); err != nil {
			return t, err
		}
	}
	if t.Kind != taskboard.Recurring { // resuming a schedule chooses neither what runs nor when
		if err := taskboard.AddAsker(tx, &t, by.Person.Name); err != nil {
			return t, err
		}
	}
	if err := c.Workflow.Reopen(tx, by.Audit, t, note); err != nil {
		return t, err
	}
	return c.planAgain(tx, t.ID)
}

// takeOver makes a task the actor's own if whoever asked for it has been removed. One that
// reported to that person's direct chat then reports to the actor's.
func takeOver(tx *store.Tx, by Actor, t taskboard.Task) (taskboard.Task, error) {
	why, err := workflow.Removed(tx, t.Requester, t.GivenOn())
	if err != nil || why == "" {
		return t, err
	}
	detail := audit.Detail{"from": t.Requester}
	t.Requester, t.Channel, t.ConversationKey = by.Person.Name, by.chatChannel(), taskboard.OwnConversationKey
	switch {
	case t.ReportTo.Channel != "" && !t.ReportTo.Place.Direct:
		t.ReportTo.Person = ""
	case by.Person.Name == "":
		t.ReportTo = relay.Address{}
	default:
		t.ReportTo = relay.Address{Person: by.Person.Name, Place: channel.Place{Direct: t.ReportTo.Place.Direct}}
	}
	return t, audit.Append(tx, by.Audit, "task.taken_over", t.ID, detail)
}

// RunNow runs a task without waiting for its time, and returns what will run. A
// recurring task keeps its schedule.
func (c *Control) RunNow(tx *store.Tx, by Actor, id string) (taskboard.Task, error) {
	t, err := taskboard.Get(tx, id)
	if err == nil {
		err = by.MayManage(t, "run")
	}
	if err == nil {
		err = taskboard.AddAsker(tx, &t, by.Person.Name)
	}
	switch {
	case err != nil:
		return t, err
	case t.Status.Ended() && t.Kind != taskboard.Recurring:
		return t, refusal.Errorf("task %s is %s; reopen runs it again", t.ID, t.Status)
	case t.Status != taskboard.Todo:
		return t, refusal.Errorf("task %s is %s, so it cannot be run now", t.ID, t.Standing())
	case t.Kind == taskboard.Recurring:
		return taskboard.Spawn(tx, by.Audit, t, tx.Now)
	case t.DueAt.IsZero():
		return t, refusal.Errorf("task %s is due already, and starts as soon as its agent is free", t.ID)
	}
	return t, taskboard.RunNow(tx, by.Audit, t)
}

// Comment adds a comment to a task.
func (c *Control) Comment(tx *store.Tx, by Actor, id, content string) (taskboard.Task, error) {
	t, err := taskboard.Get(tx, id)
	if err == nil && !by.performs(t) {
		// Its agent reads comments, so they steer it.
		err = by.MayManage(t, "comment on")
	}
	if err == nil {
		err = taskboard.AddAsker(tx, &t, by.Person.Name)
	}
	if err != nil {
		return t, err
	}
	return t, c.Workflow.Comment(tx, by.Audit, t, content)
}

// Snooze holds a task's nudges back, for a day if typed is empty, and returns until when.
func (c *Control) Snooze(tx *store.Tx, by Actor, id, typed string) (time.Time, error) {
	t, err := by.openTask(tx, id, "snooze")
	if err != nil {
		return time.Time{}, err
	}
	if t.Remind {
		return time.Time{}, refusal.Errorf("%s is a reminder; remind 10m TEXT sets another, reschedule %[1]s moves it, and pause %[1]s holds it", t.ID)
	}
	d := defaultSnooze
	if typed != "" {
		if d, err = text.ParseDuration(typed); err != nil {
			return time.Time{}, refusal.Error(err.Error())
		}
	}
	note := "Snoozed by " + by.Name() + " for " + text.Duration(d) + "."
	return tx.Now.Add(d), c.Workflow.Board().Snooze(tx, by.Audit, t, d, note)
}

// IsPrivateTask reports whether a task comes from its requester's direct chat. One that runs an approved call has no
// chat of its own, and counts as private unless the run that made the call is known to have worked elsewhere.
func IsPrivateTask(q store.Querier, t taskboard.Task) bool {
	// The security agent reads everyone's runs, and may quote them.
	if t.Assessed != nil {
		return true
	}
	if t.Kind != taskboard.Action || t.Requester == "" {
		return t.PrivateTo() != ""
	}
	p, err := approvals.Get(q, t.Proposal)
	if err != nil {
		return true
	}
	c, err := journal.ConversationOf(q, p.Run)
	return err != nil || c.ID == 0 || c.Owner() != ""
}
