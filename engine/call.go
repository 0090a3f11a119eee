package engine

import (
	"errors"
	"maps"

	"countersign/approvals"
	"countersign/approvals/guard"
	"countersign/engine/internal/flow"
	"countersign/engine/internal/history"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/trial"
	"countersign/engine/model"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/words"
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

func (c *gatedCall) conclude(o flow.Outcome) error {
	if c.dry() && len(o.Files) > 0 {
		return c.pretend(trial.WouldSend)
	}
	o, err := c.storeFilesIfRoom(o)
	if err != nil {
		return err
	}
	return c.answerWith(o.Images, func(tx *store.Tx) (string, error) {
		switch o.State {
		case approvals.Failed:
			if c.tool.Consent != tool.Auto {
				if err := c.flow.ReportFailure(tx, c.run, c.conversation, c.plan.Summary, o.Text); err != nil {
					return "", err
				}
			}
			detail := audit.Detail{"cause": words.Line(o.Text, 400)}
			if o.Boundary {
				detail["mark"] = guard.Boundary
			}
			text, err := c.carry(tx, o.Text, o.Source)
			return "Error: " + text, errors.Join(err, c.note(tx, journal.CallFailed, "", detail))
		case approvals.Unknown:
			text, err := c.carry(tx, o.Text, o.Source)
			return "Whether this took effect is unknown: " + text + ". A person has been told. Do not repeat it unless you are asked to.",
				errors.Join(err, c.note(tx, journal.CallUnknown, "", audit.Detail{"cause": words.Line(o.Text, 400)}),
					journal.CloseCall(tx, c.run.ID, c.Name, []byte(history.SameForm(c.Arguments)), journal.CallUnknown),
					c.flow.ReportUnknown(tx, c.run, c.conversation, c.plan.Summary, o.Text))
		}
		text, err := c.carry(tx, o.Text, o.Source)
		if err == nil && o.Page {
			err = taint.Remember(tx, c.conversation.ID, o.Text, false)
		}
		if err != nil {
			return "", err
		}
		attached, err := journal.Attach(tx, c.conversation.ID, o.Stored)
		if err != nil {
			return "", err
		}
		if !attached {
			text = flow.NoRoomForFiles
		}
		return text, c.note(tx, journal.CallDone, "", nil)
	})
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
	record := journal.Call{Position: c.Position, Tool: words.Line(c.Name, 64), Summary: c.plan.Summary, State: state, Proposal: proposal}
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
