package engine

import (
	"maps"

	"countersign/approvals"
	"countersign/approvals/guard"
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

// settleInterrupted answers a call that an earlier process began, if this is one.
func (c *gatedCall) settleInterrupted() (bool, error) {
	begun, found, err := journal.CallAt(c.db, c.run, c.Position)
	if err != nil || !found {
		return false, err
	}
	c.plan.Summary = begun.Summary
	return true, c.conclude(interrupted)
}

func (c *gatedCall) conclude(o workflow.Outcome) error {
	if c.dry() && len(o.Files) > 0 {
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

// absorbResult marks the conversation with what a result brings into it, and gives the
// outcome the source of any foreign text in the files that the call has read.
func (c *gatedCall) absorbResult(tx *store.Tx, o *workflow.Outcome) (err error) {
	if o.Source, err = c.markConversation(tx, o.Source); err != nil || c.tool == nil {
		return err
	}
	if err := journal.NotePrivate(tx, c.conversation.ID, privateMaterial(c.agent, c.tool, c.facts(), c.files)); err != nil {
		return err
	}
	// A read can be made again, and the journal has all that the model was shown.
	if o.Failure == "" && (c.tool.Effect == tool.Read || len(o.Whole) <= len(o.Text)) {
		return nil
	}
	return workflow.KeepOutput(tx, c.run.ID, c.plan.Summary, *o)
}

func (c *gatedCall) recordFailure(tx *store.Tx, o workflow.Outcome) error {
	// A lookup that finds nothing, or a command in the sandbox that exits with 1, is the model's to deal with.
	if c.tool.Consent != tool.Auto && (o.Failure == "" || c.acts() && c.outward()) {
		if err := c.flow.ReportFailure(tx, c.run, c.conversation, c.plan.Summary, o); err != nil {
			return err
		}
	}
	detail := audit.Detail{"cause": text.Line(o.Cause(), 400)}
	if o.Boundary {
		detail["mark"] = guard.Boundary
	}
	return c.note(tx, journal.CallFailed, "", detail)
}

func (c *gatedCall) recordUnknown(tx *store.Tx, o workflow.Outcome) error {
	if err := c.note(tx, journal.CallUnknown, "", audit.Detail{"cause": text.Line(o.Cause(), 400)}); err != nil {
		return err
	}
	if err := journal.CloseCall(tx, c.run.ID, c.Name, []byte(history.SameForm(c.Arguments)), journal.CallUnknown); err != nil {
		return err
	}
	return c.flow.ReportUnknown(tx, c.run, c.conversation, c.plan.Summary, o)
}

func (c *gatedCall) recordSuccess(tx *store.Tx, o workflow.Outcome) (string, error) {
	if o.Page {
		if err := taint.Remember(tx, c.conversation.ID, o.Text, false); err != nil {
			return "", err
		}
	}
	attached, err := journal.Attach(tx, c.conversation.ID, o.Stored)
	if err != nil {
		return "", err
	}
	if !attached {
		return workflow.NoRoomForFiles, c.note(tx, journal.CallDone, "", nil)
	}
	return o.ForModel(), c.note(tx, journal.CallDone, "", nil)
}

// answer stores the call's result together with whatever produced it.
func (c *gatedCall) answer(produce func(*store.Tx) (string, error)) error {
	return c.answerWith(nil, produce)
}

func (c *gatedCall) answerWith(images []model.Image, produce func(*store.Tx) (string, error)) error {
	result := model.Message{Role: model.RoleTool, CallID: c.ID, Images: images}
	return c.commit(func(tx *store.Tx) (err error) {
		result.Content, err = produce(tx)
		return err
	}, &result)
}

// note records the call's state in the journal and the audit.
func (c *gatedCall) note(tx *store.Tx, state journal.CallState, proposal string, more audit.Detail) error {
	record := journal.CallRecord{Position: c.Position, Tool: text.Line(c.Name, 64), Summary: c.plan.Summary, State: state, Proposal: proposal}
	record.Acts = c.tool != nil && c.tool.Effect != tool.Read
	if err := journal.SaveCall(tx, c.run, record); err != nil || state == journal.CallStaged {
		return err
	}
	detail := audit.Detail{"tool": record.Tool, "summary": record.Summary, "task": c.run.Task, "root": c.run.Root}
	maps.Copy(detail, more)
	if c.dry() { // it has done nothing, so the detectors are not to count it
		detail["state"], detail["mark"] = state, nil
		return audit.Append(tx, c.stamp(), "trial.call", c.run.ID, detail)
	}
	if err := audit.Append(tx, c.stamp(), "call."+string(state), c.run.ID, detail); err != nil || detail["mark"] == nil {
		return err
	}
	return c.flow.Watch(tx)
}
