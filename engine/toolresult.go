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

// settleInterrupted gives an unknown outcome to an action that an earlier process began, and reports
// whether this is one. A call that only reads is simply made again.
func (s *toolStep) settleInterrupted() (bool, error) {
	begun, found, err := journal.CallAt(s.DB, s.run, s.Position)
	if err != nil || !found || !begun.Acts {
		return false, err
	}
	s.call.Plan.Summary = begun.Summary
	if s.Position <= s.interruptedTo && s.interruptedTo > 0 {
		// It had started beside an earlier call, whose notice has named it, and was to get this row in its turn.
		s.reported = true
		err := s.commit(func(tx *store.Tx) error {
			return audit.Append(tx, s.actor(), "call.running", s.run.ID, audit.Detail{"tool": begun.Tool, "summary": begun.Summary, "task": s.run.Task, "root": s.run.Root})
		}, nil)
		if err != nil {
			return true, err
		}
		return true, s.conclude(interrupted)
	}
	calls, err := journal.Calls(s.DB, s.run)
	if err != nil {
		return true, err
	}
	outcome := interrupted
	for _, later := range calls {
		if later.Position > s.Position && later.Acts {
			outcome.Text, s.interruptedTo = outcome.Text+", as was "+text.Line(later.Summary, 100), later.Position
		}
	}
	return true, s.conclude(outcome)
}

func (s *toolStep) conclude(o workflow.Outcome) error {
	if s.isTrial() && len(o.Files) > 0 {
		return s.simulate(trial.WouldSend)
	}
	o, err := s.storeFilesIfRoom(o)
	if err != nil {
		return err
	}
	s.delivers = len(o.Stored) > 0
	return s.answerWith(o.Images, func(tx *store.Tx) (string, error) {
		o := o // the transaction may be repeated
		if err := s.absorbResult(tx, &o); err != nil {
			return "", err
		}
		rest, err := workflow.KeepRest(tx, s.conversation.ID, s.run.ID, o)
		if err != nil {
			return "", err
		}
		switch o.State {
		case approvals.Failed:
			return "Error: " + o.ForModel() + rest, s.recordFailure(tx, o)
		case approvals.Unknown:
			return "Whether this took effect is unknown: " + o.ForModel() + ". A person has been told. Do not repeat it unless you are asked to." + rest, s.recordUnknown(tx, o)
		}
		stale, err := workflow.CheckAge(tx, s.run.Task, o.Freshness)
		if err != nil {
			return "", err
		}
		content, err := s.recordSuccess(tx, o)
		return content + rest + stale, err
	})
}

// frameRead frames the answer to a call that did not run as foreign text, if its plan has read a marked file and may quote it.
func (s *toolStep) frameRead(tx *store.Tx, content string) (string, error) {
	o, err := s.gate.Trace(tx, s.call, workflow.Outcome{})
	if err != nil {
		return "", err
	}
	return taint.Frame(o.Source, content), workflow.Receive(tx, s.conversation.ID, workflow.Material{Source: o.Source})
}

// absorbResult records what a result brings into the conversation, and keeps its whole output.
func (s *toolStep) absorbResult(tx *store.Tx, o *workflow.Outcome) (err error) {
	if *o, err = s.gate.Trace(tx, s.call, *o); err != nil {
		return err
	}
	if err := workflow.Receive(tx, s.conversation.ID, o.Material); err != nil {
		return err
	}
	if s.call.Tool == nil { // it was interrupted, so there is no output
		return nil
	}
	// Nothing more is kept of a successful read, which can be repeated, or of an output that the model was shown whole.
	if !o.Keep && o.Failure == "" && (s.call.Tool.Effect == tool.Read || len(o.Whole) <= len(o.Text)) {
		return nil
	}
	return workflow.KeepOutput(tx, s.run.ID, s.call.Plan.Summary, *o)
}

func (s *toolStep) recordFailure(tx *store.Tx, o workflow.Outcome) error {
	// A lookup that finds nothing, or a command in the sandbox that exits with 1, is the model's to deal with.
	if s.call.Tool.Consent != tool.Auto && !s.call.Facts.ReadOnly && (o.Failure == "" || s.acts() && s.call.Outward()) {
		if err := s.Workflow.ReportCall(tx, s.run, s.conversation, s.call.Plan.Summary, o); err != nil {
			return err
		}
	}
	detail := audit.Detail{"cause": text.Line(o.Cause(), 400)}
	if o.Boundary {
		detail["mark"] = guard.Boundary
	}
	return s.record(tx, journal.CallFailed, "", detail)
}

func (s *toolStep) recordUnknown(tx *store.Tx, o workflow.Outcome) error {
	if err := s.record(tx, journal.CallUnknown, "", audit.Detail{"cause": text.Line(o.Cause(), 400)}); err != nil {
		return err
	}
	if err := journal.CloseCall(tx, s.run.ID, s.Name, []byte(history.SameForm(s.Arguments)), journal.CallUnknown); err != nil || s.reported {
		return err
	}
	return s.Workflow.ReportCall(tx, s.run, s.conversation, s.call.Plan.Summary, o)
}

func (s *toolStep) recordSuccess(tx *store.Tx, o workflow.Outcome) (string, error) {
	attached, err := journal.Attach(tx, s.conversation.ID, o.Stored)
	if err != nil {
		return "", err
	}
	content := o.ForModel()
	if !attached {
		content = workflow.NoRoomForFiles
	}
	return content, s.record(tx, journal.CallDone, "", nil)
}

// answer stores the call's result together with whatever produced it.
func (s *toolStep) answer(produce func(*store.Tx) (string, error)) error {
	return s.answerWith(nil, produce)
}

func (s *toolStep) answerWith(images []model.Image, produce func(*store.Tx) (string, error)) error {
	result := journal.Entry{Message: model.Message{Role: model.RoleTool, CallID: s.ID, Images: images}}
	return s.commit(func(tx *store.Tx) (err error) {
		result.Content, err = produce(tx)
		return err
	}, &result)
}

func (s *toolStep) recordAs(state journal.CallState, proposal string) journal.CallRecord {
	return journal.CallRecord{
		Position: s.Position, Tool: text.Line(s.Name, 64), Summary: s.call.Plan.Summary, State: state, Proposal: proposal,
		Acts: s.call.Tool != nil && !s.call.OnlyReads(), Changes: s.changes(), ReadOnly: s.call.Facts.ReadOnly,
	}
}

func (s *toolStep) record(tx *store.Tx, state journal.CallState, proposal string, more audit.Detail) error {
	record := s.recordAs(state, proposal)
	if err := journal.SaveCall(tx, s.run, record); err != nil {
		return err
	}
	if state == journal.CallStaged && more == nil { // its proposal has its own audit row
		return nil
	}
	detail := audit.Detail{"tool": record.Tool, "summary": record.Summary, "task": s.run.Task, "root": s.run.Root}
	maps.Copy(detail, more)
	if s.call.Facts.ReadOnly {
		detail["read_only"] = true
	}
	if s.isTrial() { // it has done nothing, so the detectors are not to count it
		detail["state"], detail["mark"] = state, nil
		return audit.Append(tx, s.actor(), "trial.call", s.run.ID, detail)
	}
	if err := audit.Append(tx, s.actor(), "call."+string(state), s.run.ID, detail); err != nil || detail["mark"] == nil {
		return err
	}
	return s.Workflow.Watch(tx)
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
func (s *toolStep) storeFilesIfRoom(o workflow.Outcome) (workflow.Outcome, error) {
	if len(o.Files) == 0 {
		return o, nil
	}
	room, err := journal.RoomForAttachments(s.DB, s.conversation.ID)
	if err != nil {
		return o, err
	}
	if room < len(o.Files) {
		o.Text = workflow.NoRoomForFiles
		return o, nil
	}
	return s.storeFiles(s.service, o), nil
}
