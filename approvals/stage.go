package approvals

import (
	"cmp"
	"strings"
	"time"

	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
)

// maxQuestions limits the pending proposals of kind [Question] that have the same tool.
const maxQuestions = 100

// OpenFor returns the proposal of the identical call, if that is pending or under way.
func OpenFor(q store.Querier, a Action) (string, bool, error) {
	return store.Maybe(q, store.Column[string],
		`SELECT id FROM proposals WHERE digest = ? AND state IN ('pending', 'approved', 'running')`, a.digest())
}

// Stage freezes a call and sends its cards. If the identical call is open already, that
// proposal gains a waiter instead. Too many pending proposals are a [refusal.Error].
func (s *Service) Stage(tx *store.Tx, by audit.Actor, r Request, policy Result, w Waiter) (Proposal, error) {
	id, joined, err := OpenFor(tx, r.Action)
	if err != nil {
		return Proposal{}, err
	}
	if joined {
		err = s.join(tx, id, r, policy)
	} else {
		id, err = s.insert(tx, r, policy)
	}
	if err != nil {
		return Proposal{}, err
	}
	if err := addWaiter(tx, id, w); err != nil {
		return Proposal{}, err
	}
	p, err := Get(tx, id)
	if err != nil {
		return p, err
	}
	detail := audit.Detail{"tool": r.Tool, "summary": r.Summary, "digest": p.Digest, "task": r.Task}
	if p.Facts.ReadOnly {
		detail["read_only"] = true
	}
	if joined {
		return p, audit.Append(tx, by, "proposal.joined", id, detail)
	}
	if err := audit.Append(tx, by, "proposal.staged", id, detail); err != nil {
		return p, err
	}
	if len(r.Picture) > 0 {
		if err := relay.StorePicture(tx, id, r.Picture); err != nil {
			return p, err
		}
	}
	return p, s.sendCards(tx, p)
}

func (s *Service) sendCards(tx *store.Tx, p Proposal) error {
	audience, err := p.audience(tx)
	if err != nil {
		return err
	}
	tx.Wake(Topic)
	return s.outbox.PostCard(tx, s.card(p), s.recipients(audience))
}

func (s *Service) insert(tx *store.Tx, r Request, policy Result) (string, error) {
	if err := s.checkOpenLimit(tx, r.Action); err != nil {
		return "", err
	}
	need, lifetime := 1, cmp.Or(policy.expireAfter, s.config().ExpireAfter)
	if !r.Deadline.IsZero() {
		lifetime = r.Deadline.Sub(tx.Now)
	}
	if policy.Rule == ApproveTwo {
		need = 2
	}
	var escalateAt time.Time
	onCall, err := OnCall(tx)
	if err != nil {
		return "", err
	}
	if len(onCall) > 0 {
		escalateAt = tx.Now.Add(min(s.config().EscalateAfter, lifetime/2))
	}
	r.Facts.ReadOnly, r.Facts.Repeatable, r.Facts.Repeated = policy.ReadOnly, policy.repeatable, policy.Repeats != ""
	var notes []string
	for _, note := range r.Notes {
		notes = append(notes, tx.Scrub(note))
	}
	return store.Value[string](tx, `INSERT INTO proposals (agent, tool, args, precondition, digest, summary, diff, scope, why, need, grantable,
		requester, task, occasion, run, facts, approvers, also_approvers, not_requester, also_asked, taint, state, created_at, expires_at, lifetime_ms, remind_at, escalate_at, firm, notes,
		wording, background)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'pending', ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING 'p' || number`,
		r.Agent, r.Tool, string(r.Args), r.Precondition, r.digest(), tx.Scrub(r.Summary), tx.Scrub(r.Diff), policy.scope, policy.Why, need, policy.grantable,
		r.Requester, r.Task, r.Trigger, r.Run, store.JSON(r.Facts), store.JSON(policy.Approvers),
		store.JSON(policy.AlsoApprovers), policy.NotRequester, store.JSON(r.AlsoAsked), r.Taint,
		tx.Now, tx.Now.Add(lifetime), lifetime.Milliseconds(), reminderTime(tx.Now, lifetime), escalateAt, !r.Deadline.IsZero(), store.JSON(notes),
		store.JSON(r.Wording.scrubbed(tx.Scrub)), store.JSON(scrubbedBackground(r.Background, tx.Scrub)))
}

func (s *Service) checkOpenLimit(q store.Querier, a Action) error {
	// Manual calls may need no card, so for them the approved and running ones count too.
	pending, err := store.Value[int](q, `SELECT count(*) FROM proposals WHERE state IN ('pending', 'approved', 'running') AND (?3 OR state = 'pending')
		AND agent = ?1 AND (?1 != '' OR tool = ?2)`, a.Agent, a.Tool, a.Kind() == ManualCall)
	switch {
	case err != nil:
	case a.Kind() == Question && pending >= maxQuestions:
		err = refusal.Errorf("%d questions wait for an answer already, which is the limit; ask again when some are decided", pending)
	case a.Kind() == ManualCall && pending >= s.config().MaxOpen:
		err = refusal.Errorf("%d of your calls are open already, which is the limit; ask again when some have ended", pending)
	case a.Kind() != Question && pending >= s.config().MaxOpen:
		err = refusal.Errorf("%d of your calls wait for approval already, which is the limit; say so, and stage no more", pending)
	}
	return err
}

// recipients returns the approvers' direct chats on approvals.channels. An approver who has
// none there gets the card on another channel.
func (s *Service) recipients(approvers []people.Person) []relay.Address {
	var to []relay.Address
	for _, p := range approvers {
		chats := relay.DirectChats(p, s.config().Channels)
		if len(chats) == 0 && len(p.Accounts) > 0 {
			chats = []relay.Address{{Person: p.Name}}
		}
		to = append(to, chats...)
	}
	return to
}

// Withdraw ends a pending proposal, and reports false if it is not pending.
func (s *Service) Withdraw(tx *store.Tx, by audit.Actor, id, reason string) (bool, error) {
	withdrawn, err := tx.Changed(`UPDATE proposals SET state = 'withdrawn', reason = ?, decided_at = ? WHERE id = ? AND state = 'pending'`, reason, tx.Now, id)
	if err == nil && withdrawn {
		_, err = s.announce(tx, by, id, audit.Detail{"reason": reason})
	}
	return withdrawn, err
}

// manualPrefix marks a manual call in Action.Agent. No agent's id can start with it.
const manualPrefix = "run:"

// ManualAgent returns the Action.Agent of a person's manual calls. Each person thus has
// their own grants and their own limit on open proposals.
func ManualAgent(person string) string { return manualPrefix + person }

// Caller names the agent, or the person or task that made the call without one.
func (a Action) Caller() string {
	if a.Kind() == ManualCall && !a.ByTask() {
		return a.callerName() + ", by hand"
	}
	return a.Agent
}

func (a Action) callerName() string {
	if person, isManual := strings.CutPrefix(a.Agent, manualPrefix); isManual {
		return cmp.Or(person, "the operator")
	}
	return a.Agent
}

// Allow freezes a call that needs no card as approved, so that it runs at most once like
// any other. The identical call must not be open.
func (s *Service) Allow(tx *store.Tx, by audit.Actor, r Request, policy Result, w Waiter) (Proposal, error) {
	id, err := s.insert(tx, r, policy)
	if err != nil {
		return Proposal{}, err
	}
	if err := addWaiter(tx, id, w); err != nil {
		return Proposal{}, err
	}
	if err := tx.Exec(`UPDATE proposals SET state = 'approved', decided_at = ? WHERE id = ?`, tx.Now, id); err != nil {
		return Proposal{}, err
	}
	p, err := Get(tx, id)
	if err != nil {
		return p, err
	}
	detail := audit.Detail{"tool": r.Tool, "summary": r.Summary, "digest": p.Digest, "allowed": policy.Why}
	if p.Facts.ReadOnly {
		detail["read_only"] = true
	}
	return p, audit.Append(tx, by, "proposal.allowed", id, detail)
}
