package workflow

import (
	"strings"

	"countersign/approvals"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
)

// closeSteps ends the journal of a runbook of steps. Unless that is done, it adds to the outcome where it stopped.
func closeSteps(tx *store.Tx, by audit.Actor, id string, o Outcome) (Outcome, error) {
	steps, err := approvals.CloseSteps(tx, by, id)
	if err != nil || len(steps) == 0 || o.State == approvals.Done {
		return o, err
	}
	o.hasSteps = true
	progress := strings.TrimSuffix(steps.Progress(), ".")
	// A notice would cut the middle out, so the cause gives way. The audit has it in full.
	cause := strings.TrimSuffix(o.Cause(), ".")
	if room := causeBytes - len(progress) - len("…. "); len(cause) > room {
		cause = text.Clip(cause, max(room, 0)) + "…"
	}
	if o.Failure != "" {
		o.Failure = cause + ". " + progress
	} else {
		o.Text, o.Whole = cause+". "+progress, ""
	}
	return o, nil
}

// cutOff returns the outcome of a running call of which nothing more will be heard. The given one is for a call in doubt.
func cutOff(p approvals.Proposal, o Outcome) Outcome {
	if o.State = p.IfCutOff(); o.State == approvals.Done {
		o.Text = "Every step is done, but Countersign stopped before it could report that. `output " + p.ID + "` has the last lines that they printed."
		o.Whole = o.Text
	}
	return o
}
