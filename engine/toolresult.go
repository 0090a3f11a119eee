package engine

import (
	"context"
	"maps"

	"countersign/approvals"
	"countersign/approvals/guard"
	"countersign/channel/relay"
	"countersign/engine/internal/history"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/trial"
	"countersign/engine/internal/workflow"
	"countersign/engine/model"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
)

// settleInterrupted gives an unknown outcome to a call that an earlier process began, and reports whether this is one.
func (c *toolStep) settleInterrupted() (bool, error) {
	begun, found, err := journal.CallAt(c.DB, c.run, c.Position)
	if err != nil || !found {
		return false, err
	}
	c.call.Plan.Summary = begun.Summary
	return true, c.conclude(interrupted)
}

func (c *toolStep) conclude(o workflow.Outcome) error {
	if c.dryRun() && len(o.Files) > 0 {
		return c.pretend(trial.WouldSend)
	}
	o, err := c.storeFilesIfRoom(o)
	if err != nil {
		return err
	}
	return c.answerWith(o.Images, func(tx *store.Tx) (string, error) {
		o := o // the transaction may be repeated
		if err := c.absorbResult(tx, &o); err != nil {
			return "", err
		}
		switch o.State {
		case approvals.Failed:
			return "Error: " + o.ForModel(), c.recordFailure(tx, o)
		case approvals.Unknown:
			return "Whether this took effect is unknown: " + o.ForModel() + ". A person has been told. Do not repeat it unless you are asked to.", c.recordUnknown(tx, o)
		}
		return c.recordSuccess(tx, o)
	})
}

// frameRead frames the answer to a call that did not run as foreign text, if its plan has read a marked file and may quote it.
func (c *toolStep) frameRead(tx *store.Tx, content string) (string, error) {
	o, err := c.gate.Trace(tx, c.call, workflow.Outcome{})
	if err != nil {
		return "", err
	}
	return taint.Frame(o.Source, content), workflow.Receive(tx, c.conversation.ID, workflow.Material{Source: o.Source})
}

// absorbResult records what a result brings into the conversation, and keeps its whole output.
func (c *toolStep) absorbResult(tx *store.Tx, o *workflow.Outcome) (err error) {
	if *o, err = c.gate.Trace(tx, c.call, *o); err != nil {
		return err
	}
	if err := workflow.Receive(tx, c.conversation.ID, o.Material); err != nil {
		return err
	}
	if c.call.Tool == nil { // it was interrupted, so there is no output
		return nil
	}
	// Nothing more is kept of a successful read, which can be repeated, or of an output that the model was shown whole.
	if o.Failure == "" && (c.call.Tool.Effect == tool.Read || len(o.Whole) <= len(o.Text)) {
		return nil
	}
	return workflow.KeepOutput(tx, c.run.ID, c.call.Plan.Summary, *o)
}

func (c *toolStep) recordFailure(tx *store.Tx, o workflow.Outcome) error {
	// A lookup that finds nothing, or a command in the sandbox that exits with 1, is the model's to deal with.
	if c.call.Tool.Consent != tool.Auto && (o.Failure == "" || c.acts() && c.call.Outward()) {
		if err := c.Workflow.ReportCall(tx, c.run, c.conversation, c.call.Plan.Summary, o); err != nil {
			return err
		}
	}
	detail := audit.Detail{"cause": text.Line(o.Cause(), 400)}
	if o.Boundary {
		detail["mark"] = guard.Boundary
	}
	return c.note(tx, journal.CallFailed, "", detail)
}

func (c *toolStep) recordUnknown(tx *store.Tx, o workflow.Outcome) error {
	if err := c.note(tx, journal.CallUnknown, "", audit.Detail{"cause": text.Line(o.Cause(), 400)}); err != nil {
		return err
	}
	if err := journal.CloseCall(tx, c.run.ID, c.Name, []byte(history.SameForm(c.Arguments)), journal.CallUnknown); err != nil {
		return err
	}
	return c.Workflow.ReportCall(tx, c.run, c.conversation, c.call.Plan.Summary, o)
}

func (c *toolStep) recordSuccess(tx *store.Tx, o workflow.Outcome) (string, error) {
	attached, err := journal.Attach(tx, c.conversation.ID, o.Stored)
	if err != nil {
		return "", err
	}
	content := o.ForModel()
	if !attached {
		content = workflow.NoRoomForFiles
	}
	return content, c.note(tx, journal.CallDone, "", nil)
}

// answer stores the call's result together with whatever produced it.
func (c *toolStep) answer(produce func(*store.Tx) (string, error)) error {
	return c.answerWith(nil, produce)
}

func (c *toolStep) answerWith(images []model.Image, produce func(*store.Tx) (string, error)) error {
	result := journal.Entry{Message: model.Message{Role: model.RoleTool, CallID: c.ID, Images: images}}
	return c.commit(func(tx *store.Tx) (err error) {
		result.Content, err = produce(tx)
		return err
	}, &result)
}

// note records the call's state in the journal and the audit.
func (c *toolStep) note(tx *store.Tx, state journal.CallState, proposal string, more audit.Detail) error {
	record := journal.CallRecord{Position: c.Position, Tool: text.Line(c.Name, 64), Summary: c.call.Plan.Summary, State: state, Proposal: proposal}
	record.Acts = c.call.Tool != nil && c.call.Tool.Effect != tool.Read
	if err := journal.SaveCall(tx, c.run, record); err != nil {
		return err
	}
	if state == journal.CallStaged { // its proposal has its own audit row
		return nil
	}
	detail := audit.Detail{"tool": record.Tool, "summary": record.Summary, "task": c.run.Task, "root": c.run.Root}
	maps.Copy(detail, more)
	if c.dryRun() { // it has done nothing, so the detectors are not to count it
		detail["state"], detail["mark"] = state, nil
		return audit.Append(tx, c.actor(), "trial.call", c.run.ID, detail)
	}
	if err := audit.Append(tx, c.actor(), "call."+string(state), c.run.ID, detail); err != nil || detail["mark"] == nil {
		return err
	}
	return c.Workflow.Watch(tx)
}

// interrupted is the outcome of a call that is found running after a crash.
var interrupted = workflow.Outcome{State: approvals.Unknown, Text: "Countersign stopped while the call was running"}

// storeFiles puts the files of an outcome in the database, ahead of the transaction that records
// it. The call has taken effect by now, so a file that cannot be stored only adds to its text.
func (e *Engine) storeFiles(ctx context.Context, o workflow.Outcome) workflow.Outcome {
	for _, file := range o.Files {
		stored, err := relay.StoreFile(ctx, e.DB, file)
		if err != nil {
			o.Text += "\nError: a file will not go out with your answer after all: " + err.Error() + "."
			continue
		}
		o.Stored = append(o.Stored, stored)
	}
	return o
}

// storeFilesIfRoom stores nothing that the answer cannot carry, or a run could fill the disk.
func (c *toolStep) storeFilesIfRoom(o workflow.Outcome) (workflow.Outcome, error) {
	if len(o.Files) == 0 {
		return o, nil
	}
	room, err := journal.RoomForAttachments(c.DB, c.conversation.ID)
	if err != nil {
		return o, err
	}
	if room < len(o.Files) {
		o.Text = workflow.NoRoomForFiles
		return o, nil
	}
	return c.storeFiles(c.service, o), nil
}
