package commands

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"countersign/approvals"
	"countersign/approvals/guard"
	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/agent"
	"countersign/engine/control"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/workflow"
	"countersign/engine/internal/workspace"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
)

func (r *Request) agent() (channel.Text, error) {
	if r.Args == "" {
		a, err := r.chatAgent()
		if err != nil {
			return nil, err
		}
		return Say(relay.Strong(a.ID), " answers you here. ", relay.Command("agent NAME"), " changes that."), nil
	}
	a, err := r.Agents().For(r.From.Name, r.Args)
	if err != nil {
		return nil, err
	}
	if err := journal.SetChatAgent(r.Tx, r.Address(), a.ID); err != nil {
		return nil, err
	}
	return Say(relay.Strong(a.ID), " now answers you here."), audit.Append(r.Tx, r.By.Audit, "chat.agent", a.ID, audit.Detail{"chat": r.Address().String()})
}

func (r *Request) startOver() (channel.Text, error) {
	if err := journal.CloseAt(r.Tx, r.Address()); err != nil {
		return nil, err
	}
	return Say("Your next message starts a fresh conversation."), audit.Append(r.Tx, r.By.Audit, "chat.new", r.Address().String(), nil)
}

func (r *Request) stop() (channel.Text, error) {
	calls, err := r.stopManual()
	if err != nil {
		return nil, err
	}
	running, err := r.runbooksHere()
	if err != nil {
		return nil, err
	}
	calls = append(calls, stillRunning(running)...)
	runs, messages, err := r.Workflow.StopAt(r.Tx, r.By.Audit, r.Address())
	if err == nil && runs == 0 && messages == 0 {
		runs, messages, err = r.stopTaskOfThread()
	}
	switch {
	case runs == 0 && messages == 0 && len(calls) > 0:
		return calls, err
	case runs == 0 && messages == 0:
		return Say("Nothing is running for you here. ", relay.Command("cancel ID"), " ends a task that waits."), err
	case messages == 0:
		return append(calls, relay.Line("Stopped ", text.Count(runs, "run"), ".")), err
	}
	return append(calls, relay.Line("Stopped ", text.Count(runs, "run"), " and dropped ", text.Count(messages, "waiting message"), ".")), err
}

// runbooksHere returns the running runbooks that this chat waits for, or else those of the person's task whose thread this is.
func (r *Request) runbooksHere() ([]string, error) {
	running, err := workflow.RunbooksAt(r.Tx, r.Address())
	if err != nil || len(running) > 0 {
		return running, err
	}
	t, found, err := r.ownTaskOfThread()
	if err != nil || !found {
		return nil, err
	}
	return workflow.RunbooksOf(r.Tx, t.ID)
}

// stopManual withdraws the calls that the person made here without an agent, and says what became of each.
func (r *Request) stopManual() (channel.Text, error) {
	calls, err := r.Workflow.StopManual(r.Tx, r.By.Audit, r.Address())
	var content channel.Text
	for _, p := range calls {
		standing := " stays open, as you asked for it in another chat too; stop it there."
		switch p.State {
		case approvals.Withdrawn:
			standing = " is withdrawn, and will not run."
		case approvals.Running:
			if p.Facts.TimeLimit > 0 { // a runbook, which can be killed
				continue
			}
			standing = " has started, and cannot be called back. The outcome will come here."
		}
		content = append(content, relay.Line(relay.Strong(p.ID), standing))
	}
	return content, err
}

// clockSlack allows for a messenger that gives whole seconds, by a clock of its own.
const clockSlack = 5 * time.Second

func (r *Request) chatAgent() (*agent.Agent, error) {
	chosen, err := journal.ChatAgent(r.Tx, r.Address())
	if err != nil {
		return nil, err
	}
	registry := r.Agents()
	if id := cmp.Or(chosen, registry.Default); id != "" {
		return registry.For(r.From.Name, id)
	}
	if len(registry.Agents) == 0 {
		return nil, refusal.Errorf("there is no agent yet; the operator can add a folder under agents/")
	}
	return nil, refusal.Errorf("no agent is chosen here; choose one with the command agent NAME (%s)", text.Suggest("", registry.IDs()))
}

// takeMessage takes a message as the answer to an open question, or else gives it to the chat's
// agent. It returns a reply if the person would otherwise wait in vain.
func (r *Request) takeMessage() (channel.Text, error) {
	question, err := questionAnswered(r.Tx, r.Incoming)
	if err != nil {
		return nil, err
	}
	if question == "" {
		return r.queue()
	}
	t, err := r.Control.Done(r.Tx, r.By, question, r.Text)
	if err != nil || t.InChat(r.Address()) || t.InChat(r.room()) {
		return nil, err
	}
	return channel.Plain("Passed on as your answer to " + t.ID + "."), nil
}

// questionAnswered returns the question whose card the message replies to, or else the
// only one that was asked in this very conversation or thread.
func questionAnswered(q store.Querier, in relay.Incoming) (string, error) {
	if in.Forwarded || len(in.Files) > 0 {
		return "", nil
	}
	for _, messageID := range []string{in.ReplyTo, in.Place.Thread} {
		if messageID == "" {
			continue
		}
		card, found, err := relay.CopyAt(q, in.Address(), messageID)
		if err != nil {
			return "", err
		}
		// The card may be about something other than a task.
		if t, err := taskboard.Get(q, card.Subject); found && err == nil && t.Question && t.Status == taskboard.InProgress {
			return t.ID, nil
		}
	}
	open, err := taskboard.OpenQuestions(q, in.Address())
	if err == nil && len(open) == 0 {
		open, err = questionsInThread(q, in)
	}
	if err != nil || len(open) != 1 {
		return "", err
	}
	// What was written before the question arrived is no answer to it.
	copies, err := relay.Copies(q, open[0].ID)
	shownBefore := slices.ContainsFunc(copies, func(c relay.Copy) bool {
		return !c.ShownAt.IsZero() && (in.SentAt.IsZero() || !in.SentAt.Before(c.ShownAt.Add(-clockSlack)))
	})
	if err != nil || !shownBefore {
		return "", err
	}
	return open[0].ID, nil
}

func (r *Request) queue() (channel.Text, error) {
	a, err := r.chatAgent()
	if err != nil {
		return nil, err
	}
	if err := r.recapTask(a.ID); err != nil {
		return nil, err
	}
	submitted, err := r.Control.Submit(r.Tx, r.By, control.Work{Message: &control.Message{Agent: a.ID, Incoming: r.Incoming}, Files: r.Files})
	if err != nil || submitted.Ahead > 0 {
		return nil, err
	}
	if quarantined, err := guard.IsQuarantined(r.Tx, a.ID); err != nil || quarantined {
		return channel.Plain(a.ID + " is quarantined. Your messages wait until that is lifted on the admin page."), err
	}
	if paused, err := control.IsPaused(r.Tx, a.ID); err != nil || paused {
		return Say(a.ID, " is paused. Your messages wait until an approver sends ", relay.Command("resume"), "."), err
	}
	return nil, nil
}

const (
	undoableRuns = 5
	filesPerRun  = 3
)

// undo without an id only lists the runs, as the newest run may not be the one that the person has in mind.
func (r *Request) undo() (channel.Text, error) {
	id, rest := FirstWord(r.Args)
	switch {
	case id == "":
		return r.undoables()
	case rest != "":
		return nil, refusal.Errorf("write it like this: undo RUN, with one run's id; undo alone lists them")
	}
	_, err := r.Control.Undo(r.Tx, r.By, id, r.Address())
	return nil, err // the outcome is the reply
}

func (r *Request) undoables() (channel.Text, error) {
	runs, err := r.Control.Undoables(r.Tx, r.By, r.Place.Direct, undoableRuns)
	if err != nil {
		return nil, err
	}
	if len(runs) == 0 {
		return Say("There are no file changes for you to take back here."), nil
	}
	content := Say(relay.Strong("Runs that changed files"), ", newest first. Send the command of the one to take back.")
	for _, run := range runs {
		head := []any{relay.Command("undo " + run.ID), " · ", run.Agent, ", ", text.Time(run.StartedAt, r.Settings().Zone)}
		if run.Undone {
			head = append(head, " (undone already)")
		}
		content = append(content, relay.Lines(relay.Line(head...), relay.Line("For: ", relay.Excerpt(run.Trigger, 60)), changesLine(run.First)))
	}
	return content, nil
}

func changesLine(changes []control.FileChange) channel.Block {
	var parts []any
	for i, c := range changes[:min(len(changes), filesPerRun)] {
		kind := ", " + c.Kind
		if i == 0 {
			kind = strings.ToUpper(c.Kind[:1]) + c.Kind[1:]
		}
		parts = append(parts, kind+" ", relay.Mono(text.Shorten(workspace.Show(c.Path), 60)))
	}
	if len(changes) > filesPerRun {
		parts = append(parts, ", and more")
	}
	return relay.Line(parts...)
}

// share works only in a direct chat, as a room would see the names of private files.
func (r *Request) share() (channel.Text, error) {
	if !r.Place.Direct {
		return nil, refusal.Errorf("files that are sent here are shared already; to share a private one, send this command in your direct chat with me")
	}
	a, err := r.chatAgent()
	if err != nil {
		return nil, err
	}
	if r.Args != "" {
		shared, err := r.Control.ShareFile(r.Tx, r.By, a, unquote(r.Args))
		return Say("Shared. Everyone who uses ", a.ID, " can now have the copy at ", relay.Mono(shared), "."), err
	}
	names, err := r.Control.PrivateFiles(r.By, a)
	if err != nil {
		return nil, err
	}
	if len(names) == 0 {
		return Say("You have no private files with ", a.ID, ". A file that you send here becomes one."), nil
	}
	lines := []channel.Block{relay.Line(relay.Strong("Your private files with "+a.ID), ". Send the command of the one to share.")}
	for _, name := range names[:min(len(names), ListRows)] {
		lines = append(lines, relay.Line(relay.Command("share "+workspace.Show(name))))
	}
	if len(names) > ListRows {
		lines = append(lines, relay.Line("… and more, which ", a.ID, " can list for you."))
	}
	return channel.Text{relay.Lines(lines...)}, nil
}
