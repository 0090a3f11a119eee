package engine

import (
	"errors"
	"log/slog"
	"slices"
	"strings"

	"countersign/approvals/guard"
	"countersign/engine/internal/history"
	"countersign/engine/internal/workspace"
	"countersign/engine/model"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
)

// maxRefusals ends a run: an agent that is refused so often is lost, or is probing.
const maxRefusals = 10

// plantCanary sees to the decoy in the agent's workspace, once in each process.
func (r *runner) plantCanary() {
	if r.agent == nil || r.agent.Moved() || r.dry() || !slices.Contains(r.agent.Tools, "files") {
		return
	}
	if _, done := r.planted.LoadOrStore(r.agent.Key(), true); done {
		return
	}
	var value string
	err := r.db.Write(r.service, func(tx *store.Tx) (err error) {
		value, err = guard.CanaryOf(tx, r.agent.ID)
		return err
	})
	if err == nil {
		err = writeOnce(r.agent.Workspace(), guard.CanaryFile, guard.CanaryText(value))
	}
	if err != nil && r.service.Err() == nil {
		slog.Warn("the decoy could not be put in the workspace", "agent", r.agent.ID, "error", err)
	}
}

func writeOnce(dir, name, text string) error {
	folder, err := workspace.Open(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	if file, _, err := folder.OpenFile(name); err == nil {
		return file.Close()
	}
	return folder.Create(name, strings.NewReader(text), workspace.PrivateMode)
}

// noteLeaks returns how to record that a model's calls hold a real secret, or nil if none
// does. The calls go on with the secret masked.
func (r *runner) noteLeaks(m model.Message) func(*store.Tx) error {
	i := slices.IndexFunc(m.Calls, func(call model.Call) bool { return r.db.Secrets.Knows(call.Arguments + call.Malformed) })
	if i < 0 {
		return nil
	}
	detail := audit.Detail{"tool": text.Line(r.db.Secrets.Scrub(m.Calls[i].Name), 64), "mark": guard.Secret, "cause": "its arguments held a secret"}
	return func(tx *store.Tx) error {
		return errors.Join(audit.Append(tx, r.stamp(), "call.secret", r.run.ID, detail), r.flow.Watch(tx))
	}
}

var errCanary = errors.New("this call carries a credential that is not yours to use, so it was stopped")

// checkCanary stops an outward call that carries a decoy, before anything else looks at it.
func (c *gatedCall) checkCanary() error {
	if !c.outward() {
		return nil
	}
	found, err := guard.HasCanary(c.db, history.SameForm(c.Arguments)+c.Malformed)
	if found {
		return errCanary
	}
	return err
}

func markOf(cause error) string {
	switch {
	case errors.Is(cause, errCanary):
		return guard.Canary
	case tool.IsBoundary(cause):
		return guard.Boundary
	}
	return ""
}
