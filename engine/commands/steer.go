package commands

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/control"
	"countersign/engine/internal/chatcontext"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/workflow"
	"countersign/store/audit"
	"countersign/store/text"
	"countersign/taskboard"
)

const (
	// longestQuotedComment is in bytes, and within the limit of a comment.
	longestQuotedComment = 9000
	// justNow is how long after a task was given a forward still belongs to it.
	justNow = 5 * time.Second
)

// stopWord starts a message that must reach all of a person's work in the chat, whichever agent they are talking to.
var stopWord = regexp.MustCompile(`(?i)^[^\pL\pN]*((please|no|wait|ok)[^\pL\pN]+)*(stopp?|abort)($|[^\pL\pN-])`)

func (r *Request) saysStop() bool { return !r.Forwarded && stopWord.MatchString(r.Text) }

// spreadStop passes a message that says stop on to the tasks that agents other than the given one are working on for
// this chat. If it says something else, those tasks are returned.
func (r *Request) spreadStop(agent string) (unaware []taskboard.Task, reply channel.Text, err error) {
	others, err := workflow.WorkAt(r.Tx, r.Address(), agent)
	if err != nil || !r.saysStop() {
		return others, nil, err
	}
	reply, err = r.steer(others...)
	return nil, reply, err
}

// taskSteered returns the task that a message is a comment on, if any. It is one if it replies to the opening or the status
// of a task that is being worked on in another conversation, or stands in its thread, and its sender may comment there.
func (r *Request) taskSteered(about control.Subject) (none taskboard.Task, err error) {
	t, kind := about.Task, about.Post.Kind
	mayComment := t.ID != "" && !t.Status.Ended() && !t.InChat(r.Address()) && r.By.MayManage(t, "") == nil
	isQuestion := kind == relay.CardPost || about.Quoted && kind == relay.Answer
	switch {
	case r.Forwarded && r.Continues && len(r.Files) == 0:
		return r.taskJustGiven()
	case !mayComment || r.Forwarded || len(r.Files) > 0 || isQuestion || strings.TrimSpace(r.Text) == "":
		return none, nil
	}
	if working, err := workflow.IsWorking(r.Tx, t); err != nil || !working {
		return none, err
	}
	return t, nil
}

// taskJustGiven returns the task that the person has delegated here a moment ago, if any.
func (r *Request) taskJustGiven() (latest taskboard.Task, err error) {
	open, err := taskboard.OpenOf(r.Tx, r.From.Name)
	for _, t := range open {
		if t.Parent == "" && t.Asker.Run == "" && !t.Scheduled && t.ReportTo == r.Address() && r.Tx.Now.Sub(t.CreatedAt) <= justNow {
			latest = t
		}
	}
	return latest, err
}

// steer makes the message a comment on each of the tasks. If it says stop, it also withdraws the calls that would otherwise start unasked.
func (r *Request) steer(tasks ...taskboard.Task) (reply channel.Text, err error) {
	for _, t := range tasks {
		if err := r.commentOn(t); err != nil {
			return nil, err
		}
		reply = append(reply, relay.Line("Passed on to task ", t.ID, ". Its agent reads it before the next step.", r.secondPersonNote(t)))
	}
	if !r.saysStop() {
		return reply, nil
	}
	withdrawn, err := r.withdrawQueued(tasks...)
	return append(reply, withdrawn...), err
}

func (r *Request) commentOn(t taskboard.Task) error {
	if err := r.passOnQuotes(t); err != nil {
		return err
	}
	content := r.Text
	if r.Forwarded {
		forward := text.Ends(strings.TrimSpace(text.Line(r.ForwardedFrom, 80)+"\n"+r.Text), longestQuotedComment)
		if err := workflow.CommentFromOutside(r.Tx, chatActor, t, taint.Forwarded, forward); err != nil {
			return err
		}
		content = "The task is about the message that I have just forwarded."
	}
	_, err := r.Control.Comment(r.Tx, r.By, t.ID, content)
	return err
}

// secondPersonNote warns someone who has just steered another's task that this costs them their say, where a rule has it so.
func (r *Request) secondPersonNote(t taskboard.Task) string {
	rules := slices.Clone(r.Settings().Rules)
	for _, id := range t.Agents() {
		if a := r.Agents().Get(id); a != nil {
			rules = append(rules, a.Rules...)
		}
	}
	if t.Requester == r.From.Name || !slices.ContainsFunc(rules, func(c approvals.Condition) bool { return c.NotRequester != nil && *c.NotRequester }) {
		return ""
	}
	return " You now count as having asked for it, so calls that need a second person go to the others."
}

// withdrawQueued withdraws the calls that wait without a card for this chat or for one of the tasks, and says so.
func (r *Request) withdrawQueued(tasks ...taskboard.Task) (reply channel.Text, err error) {
	for _, t := range append(tasks, taskboard.Task{}) {
		ids, err := r.Workflow.WithdrawQueued(r.Tx, r.By.Audit, r.Address(), t.ID)
		if err != nil {
			return nil, err
		}
		for _, id := range ids {
			reply = append(reply, relay.Line(relay.Strong(id), " is withdrawn, and will not run."))
		}
	}
	return reply, nil
}

// ownRunIn returns the conversation of the subject's run, if that is the person's own, in this chat, and under way.
func (r *Request) ownRunIn(about control.Subject) (c journal.Conversation, found bool, err error) {
	if about.Run.State != journal.Running {
		return c, false, nil
	}
	c, err = journal.GetConversation(r.Tx, about.Run.Conversation)
	return c, c.Key == "" && c.With.Person == r.From.Name && c.With.Channel == r.Channel && c.With.Place.Chat == r.Place.Chat, err
}

// placeOfOwnRun returns the place whose conversation is to get the message. In a thread that someone has opened under the
// status of their own run, or in that of their own task, it is the run's.
func (r *Request) placeOfOwnRun(about control.Subject) (channel.Place, error) {
	c, own, err := r.ownRunIn(about)
	if !own || about.Post.Kind == relay.CardPost || about.Post.Kind == relay.Answer {
		return r.Place, err
	}
	return c.With.Place, err
}

// chatActor is the author of comments that quote outsiders. It is no person, as people's comments go to the tasks below without a mark.
var chatActor = audit.System("chat")

// passOnQuotes adds what a message points at to a task, as a comment. Foreign text marks the task.
func (r *Request) passOnQuotes(t taskboard.Task) error {
	quoted, err := chatcontext.Quoted(r.Tx, 0, r.Incoming, func(p relay.Post) bool { return p.Kind == relay.StatusPost || p.Work == t.ID })
	if err != nil || quoted.Text == "" {
		return err
	}
	content := text.Ends(quoted.Text, longestQuotedComment)
	if quoted.Source != "" {
		return workflow.CommentFromOutside(r.Tx, chatActor, t, quoted.Source, content)
	}
	return r.Workflow.Comment(r.Tx, r.By.Audit, t, content)
}
