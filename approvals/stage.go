package approvals

import (
	"cmp"
	"time"

	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
)

// maxQuestions is how many pending proposals of one kind scripts, or Countersign itself, can have.
const maxQuestions = 100

// OpenFor returns the proposal of the identical call, if that is pending or under way.
func OpenFor(q store.Querier, c Action) (string, bool, error) {
	return store.Maybe(q, store.Column[string],
		`SELECT id FROM proposals WHERE digest = ? AND state IN ('pending', 'approved', 'running')`, c.digest())
}

// Stage freezes a call and sends its cards. If the identical call is open already, that
// proposal gains a waiter instead. Too many pending proposals are a [refusal.Error].
func (b *Service) Stage(tx *store.Tx, by audit.Actor, d Request, ruling Result, w Waiter) (Proposal, error) {
	id, joined, err := OpenFor(tx, d.Action)
	if err != nil {
		return Proposal{}, err
	}
	if !joined {
		if id, err = b.insert(tx, d, ruling); err != nil {
			return Proposal{}, err
		}
	}
	if err := addWaiter(tx, id, w); err != nil {
		return Proposal{}, err
	}
	p, err := Get(tx, id)
	if err != nil {
		return p, err
	}
	detail := audit.Detail{"tool": d.Tool, "summary": d.Summary, "digest": p.Digest, "task": d.Task}
	if joined {
		return p, audit.Append(tx, by, "proposal.joined", id, detail)
	}
	if err := audit.Append(tx, by, "proposal.staged", id, detail); err != nil {
		return p, err
	}
	return p, b.sendCards(tx, p)
}

func (b *Service) sendCards(tx *store.Tx, p Proposal) error {
	audience, err := p.audience(tx)
	if err != nil {
		return err
	}
	tx.Wake(Topic)
	return b.outbox.PostCard(tx, b.card(p), b.recipients(audience))
}

func (b *Service) insert(tx *store.Tx, d Request, ruling Result) (string, error) {
	if err := b.checkRoom(tx, d.Action); err != nil {
		return "", err
	}
	need, lifetime := 1, cmp.Or(ruling.expireAfter, b.config().ExpireAfter)
	if !d.Deadline.IsZero() {
		lifetime = d.Deadline.Sub(tx.Now)
	}
	if ruling.Rule == ApproveTwo {
		need = 2
	}
	var escalateAt time.Time
	onCall, err := OnCall(tx)
	if err != nil {
		return "", err
	}
	if len(onCall) > 0 {
		escalateAt = tx.Now.Add(min(b.config().EscalateAfter, lifetime/2))
	}
	var notes []string
	for _, note := range d.Notes {
		notes = append(notes, tx.Scrub(note))
	}
	return store.Value[string](tx, `INSERT INTO proposals (agent, tool, args, precondition, digest, summary, diff, scope, why, need, grantable,
		requester, task, occasion, run, facts, approvers, taint, state, created_at, expires_at, lifetime_ms, remind_at, escalate_at, firm, notes)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'pending', ?, ?, ?, ?, ?, ?, ?) RETURNING 'p' || number`,
		d.Agent, d.Tool, string(d.Args), d.Precondition, d.digest(), tx.Scrub(d.Summary), tx.Scrub(d.Diff), ruling.scope, ruling.Why, need, ruling.grantable,
		d.Requester, d.Task, d.Trigger, d.Run, store.JSON(d.Facts), store.JSON(ruling.Approvers), d.Taint,
		tx.Now, tx.Now.Add(lifetime), lifetime.Milliseconds(), reminderTime(tx.Now, lifetime), escalateAt, !d.Deadline.IsZero(), store.JSON(notes))
}

func (b *Service) checkRoom(q store.Querier, c Action) error {
	// A person's own calls may need no card, so those under way count too.
	pending, err := store.Value[int](q, `SELECT count(*) FROM proposals WHERE state IN ('pending', 'approved', 'running') AND (?3 OR state = 'pending')
		AND agent = ?1 AND (?1 != '' OR tool = ?2)`, c.Agent, c.Tool, c.Kind() == ManualCall)
	switch {
	case err != nil:
	case c.Kind() == Question && pending >= maxQuestions:
		err = refusal.Errorf("%d questions wait for an answer already, which is the limit; ask again when some are decided", pending)
	case c.Kind() == ManualCall && pending >= b.config().MaxOpen:
		err = refusal.Errorf("%d of your calls are open already, which is the limit; ask again when some have ended", pending)
	case c.Kind() != Question && pending >= b.config().MaxOpen:
		err = refusal.Errorf("%d of your calls wait for approval already, which is the limit; say so, and stage no more", pending)
	}
	return err
}

// recipients gives an approver who is on none of approvals.channels a card on any other.
func (b *Service) recipients(approvers []people.Person) []relay.Address {
	var to []relay.Address
	for _, p := range approvers {
		chats := relay.DirectChats(p, b.config().Channels)
		if len(chats) == 0 && len(p.Accounts) > 0 {
			chats = []relay.Address{{Person: p.Name}}
		}
		to = append(to, chats...)
	}
	return to
}

// Withdraw ends a pending proposal, and reports false if it is not pending.
func (b *Service) Withdraw(tx *store.Tx, by audit.Actor, id, reason string) (bool, error) {
	withdrawn, err := tx.Changed(`UPDATE proposals SET state = 'withdrawn', reason = ?, decided_at = ? WHERE id = ? AND state = 'pending'`, reason, tx.Now, id)
	if err == nil && withdrawn {
		_, err = b.announce(tx, by, id, audit.Detail{"reason": reason})
	}
	return withdrawn, err
}
