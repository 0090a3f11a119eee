package flow

import (
	"cmp"
	"strings"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/channel/words"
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
		if err := f.report(tx, to, relay.Letter{Kind: relay.Notice, Subject: subject, Text: trouble(r)}); err != nil {
			return err
		}
	}
	if r.Task == "" {
		return nil
	}
	return f.moveTaskOn(tx, by, r, answer)
}

func trouble(r journal.Run) channel.Text {
	headline := "⚠️ " + r.Agent + " could not finish"
	if r.Task != "" {
		headline = "⚠️ Task " + r.Task + " failed: " + r.Agent + " could not finish"
	}
	return channel.Text{relay.Line(relay.Strong(headline), " (run ", r.ID, ")\n", words.Sentence(r.Cause))}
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

// Tell posts a notice to where a run's answer will go.
func (f *Flow) Tell(tx *store.Tx, r journal.Run, c journal.Conversation, text channel.Text) error {
	to, err := replyAddress(tx, c, r.Task)
	if err != nil {
		return err
	}
	return f.report(tx, to, relay.Letter{Kind: relay.Notice, Subject: cmp.Or(r.Task, r.ID), Text: text})
}

// ReportUnknown tells people that one of a run's calls may or may not have taken effect.
func (f *Flow) ReportUnknown(tx *store.Tx, r journal.Run, c journal.Conversation, summary, cause string) error {
	to, err := replyAddress(tx, c, r.Task)
	if err != nil {
		return err
	}
	return f.Alarm(tx, to, unknownNotice(r.ID, r.Agent, summary, cause))
}
