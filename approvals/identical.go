package approvals

import (
	"crypto/sha256"
	"fmt"
	"time"

	"countersign/store"
)

// A card that follows foreign text can give a grant only for the identical call. These limits keep
// such a grant from lasting, and a model from looping on it.
const (
	mostIdenticalCalls   = 20
	longestIdenticalTerm = 24 * time.Hour
)

// identity is the same for identical calls. Unlike the digest it leaves out the agent, so it outlasts a rename.
func (a Action) identity() string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q", a.Tool, a.Args, a.Precondition)))
}

// AfterForeignText is [Result.Tighten] for the one reason that a grant for the identical call can answer.
func (r Result) AfterForeignText(why string) Result {
	tightened := r.Tighten(why)
	tightened.repeatable = r.repeatable
	return tightened
}

// WithIdenticalGrant lets the call run if it needs one approver, and a person has allowed this very call for
// a while or for its task. Nothing may tighten the result afterwards.
func (r Result) WithIdenticalGrant(q store.Querier, call Action, task string) (Result, error) {
	return r.withIdenticalGrant(q, Grant{Agent: call.Agent, Tool: call.Tool, Scope: r.scope, Task: task, call: call.identity()})
}

// StillRepeats is the result for a proposal that such a grant has allowed, at the time when it is to start.
func (r Result) StillRepeats(q store.Querier, p Proposal) (Result, error) {
	r = r.AfterForeignText("the grant that allowed it no longer holds")
	return r.withIdenticalGrant(q, Grant{Agent: p.Agent, Tool: p.Tool, Scope: p.Scope, Task: p.Task, call: p.identity()})
}

func (r Result) withIdenticalGrant(q store.Querier, like Grant) (Result, error) {
	if r.Rule != Approve || !r.repeatable {
		return r, nil
	}
	g, granted, err := findGrant(q, like)
	if err != nil || !granted {
		return r, err
	}
	r.Rule, r.Why, r.Repeats = Auto, "grant "+g.ID+" allows this identical call", g.ID
	return r, nil
}

// CountRepeat uses up one call of a grant for the identical call. Call it in the transaction that starts the call.
func CountRepeat(tx *store.Tx, id string) error {
	if err := tx.Exec(`UPDATE grants SET calls_left = calls_left - 1 WHERE id = ?`, id); err != nil {
		return err
	}
	return endGrants(tx, "its calls are used up", `id = ? AND calls_left <= 0`, id)
}

// WithoutIdenticalGrant keeps a card from offering a grant for the identical call.
func (r Result) WithoutIdenticalGrant() Result {
	r.repeatable = false
	return r
}
