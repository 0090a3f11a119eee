package approvals

import (
	"slices"

	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/audit"
)

// A Waiter is a conversation that is woken with a proposal's outcome.
type Waiter struct {
	Conversation int64
	Task, Run    string
}

// Stage freezes a call and sends its cards. If the identical call is pending already,
// that proposal gains a waiter instead.
func (b *Book) Stage(tx *store.Tx, by audit.Stamp, d Draft, ruling Ruling, w Waiter) (Proposal, error) {
	id, joined, err := store.Maybe(tx, store.Column[string], `SELECT id FROM proposals WHERE digest = ? AND state = 'pending'`, d.digest())
	if err != nil {
		return Proposal{}, err
	}
	if !joined {
		need, lifetime := 1, b.config().ExpireAfter
		if ruling.Rule == ApproveTwo {
			need = 2
		}
		id, err = store.Value[string](tx, `INSERT INTO proposals (agent, tool, args, precondition, digest, summary, diff, scope, why,
			need, grantable, requester, task, occasion, run, state, created_at, expires_at, lifetime_ms)
			VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'pending', ?, ?, ?) RETURNING 'p' || number`,
			d.Agent, d.Tool, string(d.Args), d.Precondition, d.digest(), tx.Scrub(d.Summary), tx.Scrub(d.Diff), d.Scope, ruling.Why,
			need, ruling.Grantable, d.Requester, d.Task, d.Occasion, d.Run, tx.Now, tx.Now.Add(lifetime), lifetime.Milliseconds())
		if err != nil {
			return Proposal{}, err
		}
	}
	if err := tx.Exec(`INSERT OR REPLACE INTO waiters VALUES (?, ?, ?, ?)`, id, w.Conversation, w.Task, w.Run); err != nil {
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
	approvers, err := people.Approvers(tx)
	if err != nil {
		return p, err
	}
	tx.Wake(Topic)
	return p, b.outbox.Deal(tx, b.card(p), b.recipients(approvers))
}

// recipients gives an approver who is on none of approvals.channels a card on any other.
func (b *Book) recipients(approvers []people.Person) []relay.Address {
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

// Reissue brings the open cards into line with the list of people: those who are no
// longer approvers lose their copies and their votes, and new approvers get copies.
func (b *Book) Reissue(tx *store.Tx) error {
	approvers, err := people.Approvers(tx)
	if err != nil {
		return err
	}
	pending, err := InState(tx, Pending, -1)
	if err != nil {
		return err
	}
	for _, p := range pending {
		if err := b.reissue(tx, p, approvers); err != nil {
			return err
		}
	}
	return nil
}

func (b *Book) reissue(tx *store.Tx, p Proposal, approvers []people.Person) error {
	copies, err := relay.Copies(tx, p.ID)
	if err != nil {
		return err
	}
	for _, c := range copies {
		holds := func(a people.Person) bool {
			return a.Name == c.To.Person && a.Accounts[c.To.Channel] == c.To.Place.Chat
		}
		if !slices.ContainsFunc(approvers, holds) {
			if err := b.outbox.Void(tx, c); err != nil {
				return err
			}
		}
	}
	for _, vote := range p.Votes {
		if slices.ContainsFunc(approvers, func(a people.Person) bool { return a.Name == vote.Person }) {
			continue
		}
		if err := tx.Exec(`DELETE FROM votes WHERE proposal = ? AND person = ?`, p.ID, vote.Person); err != nil {
			return err
		}
		if _, err := b.show(tx, p.ID); err != nil {
			return err
		}
	}
	return b.outbox.Share(tx, p.ID, b.recipients(approvers))
}

// TakeWaiters returns those who wait for the proposal, and forgets them, so that each
// is woken once.
func TakeWaiters(tx *store.Tx, id string) ([]Waiter, error) {
	return store.All(tx, func(w *Waiter) []any { return []any{&w.Conversation, &w.Task, &w.Run} },
		`DELETE FROM waiters WHERE proposal = ? RETURNING conversation, task, run`, id)
}

// Abandon stops a task's waiting, or without a task that of the conversation's plain
// chat. Proposals that nobody else waits for are withdrawn, unless they have started.
// It returns their ids.
func (b *Book) Abandon(tx *store.Tx, by audit.Stamp, w Waiter, reason string) ([]string, error) {
	left, err := store.Values[string](tx, `DELETE FROM waiters WHERE task = ?1 AND (?1 != '' OR conversation = ?2) RETURNING proposal`,
		w.Task, w.Conversation)
	if err != nil {
		return nil, err
	}
	var withdrawn []string
	for _, id := range left {
		moved, err := tx.Changed(`UPDATE proposals SET state = 'withdrawn', reason = ?, decided_at = ?
			WHERE id = ?3 AND state IN ('pending', 'approved') AND NOT EXISTS (SELECT 1 FROM waiters WHERE proposal = ?3)`, reason, tx.Now, id)
		if err == nil && moved {
			withdrawn = append(withdrawn, id)
			_, err = b.announce(tx, by, id, audit.Detail{"reason": reason})
		}
		if err != nil {
			return nil, err
		}
	}
	return withdrawn, nil
}
