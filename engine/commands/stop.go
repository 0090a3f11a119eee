package commands

import (
	"regexp"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/control"
	"countersign/engine/internal/workflow"
	"countersign/store/text"
	"countersign/taskboard"
)

// workID tells an id from the other words that someone in a hurry may put after stop.
var workID = regexp.MustCompile(`^(?i)[prt]\d+$`)

func (r *Request) stop() (channel.Text, error) {
	if _, unknown := taskboard.Get(r.Tx, r.Args); unknown == nil || workID.MatchString(r.Args) {
		return r.stopNamed(r.Args)
	}
	about, err := control.SubjectOf(r.Tx, r.By, r.Incoming)
	if err != nil {
		return nil, err
	}
	if _, own, err := r.ownRunIn(about); err != nil {
		return nil, err
	} else if own && about.Post.Kind == relay.StatusPost {
		return r.stopNamed(about.Post.Subject)
	}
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
	if err != nil {
		return nil, err
	}
	if r.By.MayManage(about.Task, "") != nil {
		about.Task = taskboard.Task{}
	}
	queued, err := r.withdrawQueued(about.Task)
	calls = append(calls, queued...)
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

// stopNamed is what the button on a status message does.
func (r *Request) stopNamed(id string) (channel.Text, error) {
	w, dropped, err := r.Control.Stop(r.Tx, r.By, id)
	if err != nil {
		return nil, err
	}
	running, err := control.RunbooksOf(r.Tx, w.ID)
	if err != nil {
		return nil, err
	}
	// It is posted after a press too, as the status message is about to vanish.
	content := Say("Stopped ", w.ID, ".")
	if dropped > 0 {
		content = Say("Stopped ", w.ID, " and dropped ", text.Count(dropped, "waiting message"), ".")
	}
	return nil, r.Outbox.Post(r.Tx, r.Address(), relay.Outgoing{Kind: relay.Reply, Text: append(content, stillRunning(running)...), Provenance: relay.From("")})
}
