package workflow

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"countersign/approvals"
	"countersign/channel/markup"
	"countersign/channel/relay"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/engine/model"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
)

const (
	// A recap has the end of the work's steps, with the start and the end of each. These are in bytes.
	stepsBytes = 8000
	stepBytes  = 2000
	// cardBytes is for a call's details and an event's payload.
	cardBytes = 12_000
	// recapCalls is how many of a task's proposals are listed.
	recapCalls = 10
)

// A Recap tells a conversation of work that was done elsewhere, when its person asks about that. The caller
// decides what the person may see. Each part is given once for each state that the work is in.
type Recap struct {
	tx           *store.Tx
	conversation int64
	parts        []string
	source       string
}

// NewRecap begins a recap for a conversation.
func NewRecap(tx *store.Tx, conversation int64) *Recap {
	return &Recap{tx: tx, conversation: conversation}
}

func (r *Recap) isNew(item ...string) (bool, error) {
	return journal.MarkShown(r.tx, r.conversation, strings.Join(item, " "))
}

func (r *Recap) frame(source, content string) string {
	r.source = cmp.Or(r.source, source)
	return taint.Frame(source, content)
}

// Task adds what a task is and what has come of it, and reports whether the conversation lacked that.
func (r *Recap) Task(t taskboard.Task) (added bool, err error) {
	calls, err := approvals.OfTask(r.tx, t.ID, recapCalls)
	if err != nil {
		return false, err
	}
	var states []string
	for _, p := range calls {
		states = append(states, p.ID+" ("+p.Tool+"): "+string(p.State))
	}
	if isNew, err := r.isNew(append(states, t.ID, string(t.Status), strconv.FormatInt(t.UpdatedAt.UnixMilli(), 10))...); err != nil || !isNew {
		return false, err
	}
	ofText, err := TaskSource(r.tx, t)
	if err != nil {
		return false, err
	}
	ofResult, err := resultSource(r.tx, t)
	if err != nil {
		return false, err
	}
	content, private := "The next message is about task "+t.ID+" (for "+t.Assignee+"), which is "+t.Standing()+". Its text:\n"+r.frame(ofText, t.Text), ""
	if t.Event != nil {
		content, private = content+"\nWhat was delivered:\n"+r.frame(ofText, text.Ends(t.Event.Payload, cardBytes)), t.Event.Source
	}
	if len(states) > 0 {
		content += "\nIts calls: " + strings.Join(states, "; ") + "."
	}
	if t.Result != "" {
		content, private = content+"\nIts result:\n"+r.frame(ofResult, text.Shorten(t.Result, maxResultForAgent)), "the result of task "+t.ID
		if _, err := r.isNew(resultItem(t)); err != nil {
			return false, err
		}
	}
	r.parts = append(r.parts, content)
	return true, Receive(r.tx, r.conversation, Material{Private: private})
}

func resultItem(t taskboard.Task) string {
	return "result of " + t.ID + " " + strconv.FormatInt(t.UpdatedAt.UnixMilli(), 10)
}

// HasAnswer reports whether a conversation has an answer of ours already: it wrote that, or a recap has brought it.
func HasAnswer(q store.Querier, conversation int64, answer relay.Post) (bool, error) {
	run := answer.Subject
	if t, err := taskboard.Get(q, answer.Subject); err == nil {
		if t.Result != "" && strings.HasSuffix(answer.Text, markup.Parse(t.Result).String()) {
			if shown, err := journal.WasShown(q, conversation, resultItem(t)); err != nil || shown {
				return shown, err
			}
		}
		runs, err := journal.LatestRuns(q, t.ID, 1)
		if err != nil || len(runs) == 0 {
			return false, err
		}
		run = runs[0].ID
	} else if !refusal.Is(err) {
		return false, err
	}
	author, err := journal.ConversationOf(q, run)
	return author.ID == conversation, err
}

// Proposal adds a card's details, as its reader would get them.
func (r *Recap) Proposal(p approvals.Proposal, details string) error {
	if isNew, err := r.isNew(p.ID, string(p.State)); err != nil || !isNew {
		return err
	}
	source := taint.Relayed("a card", p.Taint)
	if p.Kind() != approvals.AgentCall || p.Opinion != "" || p.Outcome != "" { // a script, a payload, an output or another model had a hand in it
		source = cmp.Or(source, taint.Relayed("a card", "Countersign's work"))
	}
	r.parts = append(r.parts, "The next message is about the card of "+p.ID+", which is "+string(p.State)+". Nothing that the person writes to you "+
		"approves or rejects it; only its buttons do. Do not make its call yourself. Its details:\n"+r.frame(source, text.Ends(details, cardBytes)))
	return Receive(r.tx, r.conversation, Material{Private: "the card of " + p.ID})
}

// Steps adds the last of what an agent read and did, up to a run, unless that was in this very conversation.
func (r *Recap) Steps(run journal.Run) error {
	if run.Conversation == r.conversation {
		return nil
	}
	if isNew, err := r.isNew(run.ID, strconv.Itoa(run.Steps), strconv.Itoa(run.ToolCalls)); err != nil || !isNew {
		return err
	}
	steps, err := stepsOf(r.tx, run)
	if err != nil || steps == "" {
		return err
	}
	source, err := taint.Conversation(run.Conversation).Source(r.tx)
	if err != nil {
		return err
	}
	private, err := journal.PrivateMaterial(r.tx, run.Conversation)
	if err != nil {
		return err
	}
	r.parts = append(r.parts, "The last steps of that work, which you did in another conversation:\n"+r.frame(taint.Relayed("earlier work", source), steps))
	return Receive(r.tx, r.conversation, Material{Private: private})
}

// stepsOf returns the calls and their results. What was asked and answered is in the task, or in the chat.
func stepsOf(q store.Querier, run journal.Run) (string, error) {
	entries, err := journal.StepsOf(q, run)
	var lines []string
	room := stepsBytes
	for _, e := range slices.Backward(entries) {
		if e.Speaker() != model.RoleTool && len(e.Calls) == 0 {
			continue
		}
		line := e.Content
		for _, call := range e.Calls {
			line += "\ncalls " + call.Name + " " + call.Arguments
		}
		line = string(e.Speaker()) + ": " + text.Ends(strings.TrimSpace(line), stepBytes)
		if room -= len(line); room < 0 {
			break
		}
		lines = append(lines, line)
	}
	slices.Reverse(lines)
	return strings.Join(lines, "\n"), err
}

// Queue gives the recap to the conversation's next step.
func (r *Recap) Queue() error {
	if len(r.parts) == 0 {
		return nil
	}
	content := "[Countersign] " + strings.Join(r.parts, "\n\n")
	return journal.Queue(r.tx, journal.Input{Conversation: r.conversation, Text: content, Source: r.source, Passive: true, News: true})
}
