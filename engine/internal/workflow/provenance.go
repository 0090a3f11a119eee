package workflow

import (
	"slices"
	"strings"

	"countersign/approvals"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/taskboard"
)

// Material is what must be known about a text that enters a conversation.
type Material struct {
	// Source is where it came from, if it is foreign.
	Source string
	// Private says what it holds, if that is private.
	Private string
	// Page is the text itself if it is a web page, whose addresses the agent may then follow.
	Page string
}

// Receive records that a text enters a conversation. It is the only way in which a conversation
// is marked, as [taint.Frame] is the only way in which foreign text is shown to a model.
func Receive(tx *store.Tx, conversation int64, m Material) error {
	if err := taint.Conversation(conversation).Mark(tx, m.Source); err != nil {
		return err
	}
	if err := journal.NotePrivate(tx, conversation, m.Private); err != nil {
		return err
	}
	return taint.Remember(tx, conversation, m.Page, false)
}

// TaskSource returns the source of any foreign text in a task's text and comments. A part
// and a scheduled run have their parent's text.
func TaskSource(q store.Querier, t taskboard.Task) (string, error) {
	if t.Event != nil { // even if its mark has been cleared, as the sender can add to it
		return t.Event.Source, nil
	}
	source, err := taint.Task(t.ID).Source(q)
	hasParentsText := t.Parent != "" && (t.Part || t.Scheduled)
	if err != nil || source != "" || !hasParentsText {
		return source, err
	}
	parent, err := taskboard.Get(q, t.Parent)
	if err != nil {
		return "", err
	}
	return TaskSource(q, parent)
}

func resultSource(q store.Querier, t taskboard.Task) (string, error) {
	source, err := taint.Result(t.ID).Source(q)
	if err != nil || source != "" || answeredByPerson(t) {
		return source, err
	}
	return TaskSource(q, t)
}

// answeredByPerson reports whether a task's result is a person's own words, whatever the task said.
func answeredByPerson(t taskboard.Task) bool {
	return t.Status == taskboard.Done && t.Kind != taskboard.Collector && strings.HasPrefix(t.Assignee, "@")
}

// TaskInput returns the input with which an agent starts a task in a conversation. It also
// records the web addresses that come with the task, so that the agent may fetch them.
func (w *Workflow) TaskInput(tx *store.Tx, t taskboard.Task, c journal.Conversation) (in journal.Input, err error) {
	in = journal.Input{Conversation: c.ID, Task: t.ID, Trigger: t.Title, Files: t.Files}
	// A task that a person gave in a thread is about that thread.
	in.InThread = c.With.Place.Thread != "" && t.ReportTo.Person != "" && !t.Scheduled && t.Asker.Run == "" && !t.Trial
	if in.Source, err = TaskSource(tx, t); err != nil {
		return in, err
	}
	if in.Source == "" || t.Event != nil {
		if err := taint.Remember(tx, c.ID, t.Text, true); err != nil {
			return in, err
		}
	}
	if t.Event != nil {
		if err := Receive(tx, c.ID, Material{Private: t.Event.Source}); err != nil {
			return in, err
		}
	}
	if t.Asker.Run != "" {
		if err := passOn(tx, t.Asker.Run, c.ID); err != nil {
			return in, err
		}
	}
	if t.RootRun != "" {
		in.ParentRun = t.Asker.Run
	}
	in.Text, err = w.Brief(tx, t)
	return in, err
}

// passOn gives a conversation what is known of the one whose run has handed it work: the
// addresses that it was given, and whether it holds private material, which the task may quote.
func passOn(tx *store.Tx, run string, to int64) error {
	asker, err := journal.GetRun(tx, run)
	if err != nil {
		return err
	}
	private, err := journal.PrivateMaterial(tx, asker.Conversation)
	if err != nil {
		return err
	}
	if err := Receive(tx, to, Material{Private: private}); err != nil {
		return err
	}
	return taint.PassOn(tx, asker.Conversation, to)
}

// Lineage returns the run's conversation, and then each one from which its work was handed down.
func Lineage(q store.Querier, r journal.Run) ([]int64, error) {
	conversations := []int64{r.Conversation}
	// A task's asker is older than the task, so this ends.
	for r.Task != "" {
		t, err := taskboard.Get(q, r.Task)
		if err == nil && t.Asker.Run == "" {
			break
		}
		if err == nil {
			r, err = journal.GetRun(q, t.Asker.Run)
		}
		// Retention keeps both rows while the work is open, but a task can be reopened after they have gone.
		if refusal.Is(err) {
			break
		}
		if err != nil {
			return nil, err
		}
		if !slices.Contains(conversations, r.Conversation) {
			conversations = append(conversations, r.Conversation)
		}
	}
	return conversations, nil
}

// OwnerOf returns the person from whose direct chat a proposal comes, or "" if it is shared.
func OwnerOf(q store.Querier, p approvals.Proposal) (string, error) {
	if p.ByTask() {
		return p.Facts.Owner, nil
	}
	if p.Kind() == approvals.ManualCall {
		waiting, err := approvals.WaitingConversations(q, p.ID)
		if err != nil || len(waiting) == 0 {
			return "", err
		}
		c, err := journal.GetConversation(q, waiting[0])
		return c.Owner(), err
	}
	c, err := journal.ConversationOf(q, p.Run)
	return c.Owner(), err
}
