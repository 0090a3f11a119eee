package cli

import (
	"strings"
	"time"

	"countersign/approvals"
	"countersign/cmd/internal/app"
	"countersign/engine/control"
	"countersign/store"
)

// putQuestion stores the arguments as a question. Until done is called, the service withdraws it
// if this process ends.
func (s *session) putQuestion(timeout time.Duration) (question approvals.Proposal, done func(), err error) {
	s.FreeText = true
	err = s.Act(func(tx *store.Tx, by control.Actor) (err error) {
		if question, err = s.Control.Ask(tx, by.Audit, app.FromScript, strings.Join(s.Args, " "), timeout); err != nil {
			return err
		}
		done, err = app.AwaitAnswer(s.home, question.ID)
		return err
	})
	return question, done, err
}
