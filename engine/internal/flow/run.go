package flow

import (
	"cmp"
	"errors"
	"strings"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/audit"
	"countersign/taskboard"
)

// EndRun stores a run that has ended, leaves its receipt in the audit, moves its task
// on, and posts its answer or what went wrong.
func (f *Flow) EndRun(tx *store.Tx, r journal.Run, c journal.Conversation, answer string) error {
	by := audit.Agent(r.Agent, c.With.Channel, r.ID)
	tx.Wake(Topic)
	if err := r.Save(tx); err != nil {
		return err
	}
	receipt := audit.Detail{
		"task": r.Task, "parent": r.Parent, "root": r.Root, "cause": r.Cause, "model_calls": r.Steps, "tool_calls": r.ToolCalls,
		"prompt_tokens": r.PromptTokens, "completion_tokens": r.CompletionTokens, "cached_tokens": r.CachedTokens,
		"cost_nano_usd": r.CostNano, "cost_known": r.CostKnown,
	}
	if err := audit.Append(tx, by, "run."+string(r.State), r.ID, receipt); err != nil {
		return err
	}
	files, err := journal.TakeAttachments(tx, c.ID)
	if err != nil || r.State == journal.Stopped {
		return err
	}
	to, err := replyAddress(tx, c, r.Task)
	if err != nil {
		return err
	}
	subject := cmp.Or(r.Task, r.ID)
	if strings.TrimSpace(answer) != "" || len(files) > 0 {
		letter := relay.Letter{Kind: relay.Answer, Subject: subject, Text: relay.Prose(r.Agent, answer), Files: files}
		if err := f.report(tx, to, letter); err != nil {
			return err
		}
	}
	if r.State != journal.Done {
		trouble, err := runTrouble(tx, r)
		if err != nil {
			return err
		}
		if err := f.Tell(tx, r, c, trouble); err != nil {
			return err
		}
	}
	if r.Task == "" {
		return nil
	}
	return f.moveTaskOn(tx, by, r, answer)
}

// GiveUp ends whatever is going on in a conversation that cannot be worked on, reading
// as little of it as it can. The next message at its place starts a fresh one.
func (f *Flow) GiveUp(tx *store.Tx, conversation int64, cause string) error {
	c, err := journal.GetConversation(tx, conversation)
	if err != nil {
		return err
	}
	tasks, err := journal.TasksIn(tx, conversation)
	if err != nil {
		return err
	}
	by := audit.System("dispatcher")
	for _, id := range tasks {
		if err := f.endTask(tx, by, id, taskboard.Failed, cause); err != nil {
			return err
		}
	}
	tx.Wake(Topic)
	text := "⚠️ " + c.Agent + " had to give up a conversation, and what waited in it: " + cause + ". Ask again; the service's log has more."
	return errors.Join(journal.Close(tx, conversation, cause),
		audit.Append(tx, by, "conversation.failed", c.Agent, audit.Detail{"cause": cause, "tasks": tasks}),
		f.Alarm(tx, c.With, relay.Letter{Kind: relay.Notice, Text: channel.Plain(text)}))
}

func (f *Flow) moveTaskOn(tx *store.Tx, by audit.Stamp, r journal.Run, answer string) error {
	if r.State != journal.Done {
		return f.endTask(tx, by, r.Task, taskboard.Failed, r.Cause)
	}
	t, err := taskboard.Get(tx, r.Task)
	if err != nil {
		return err
	}
	// An outcome may have come in while the run was still going.
	hasNews, err := journal.TaskHasInputs(tx, t.ID)
	if err != nil {
		return err
	}
	if hasNews || len(t.WaitingFor) > 0 {
		return taskboard.Release(tx, t.ID, r.ID)
	}
	return f.endTask(tx, by, t.ID, taskboard.Done, answer)
}
