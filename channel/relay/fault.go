package relay

import (
	"log/slog"
	"slices"
	"time"

	"countersign/channel"
	"countersign/channel/people"
	"countersign/store"
)

// longestHold caps what a service may ask us to wait, in case it asks for nonsense.
const longestHold = 24 * time.Hour

// The sides of a channel that can be in trouble.
const (
	receiving = "receive"
	everyChat = "send"
	oneChat   = "chat"
)

// connecting is the code of a link that has not proved itself yet. It is shown, but
// neither announced nor avoided: the first connection ends in proof or in real trouble.
const connecting = "connecting"

// A fault is something that is wrong with a channel now. The table explains the fields.
type fault struct {
	Channel string
	Side    string
	Place   channel.Place
	Blocked bool
	channel.Problem
	Since     time.Time
	HoldUntil time.Time
	Probed    bool
}

type faults []fault

// loadFaults returns the worst first: blocked before degraded, a channel before a chat.
func loadFaults(q store.Querier) (faults, error) {
	return store.All(q, func(t *fault) []any {
		return []any{&t.Channel, &t.Side, &t.Place.Chat, &t.Place.Direct, &t.Blocked, &t.Code, &t.Cause, &t.Remedy, &t.Since, &t.HoldUntil, &t.Probed}
	}, `SELECT channel, side, chat, direct, blocked, code, cause, remedy, since, hold_until, probed
		FROM troubles ORDER BY blocked DESC, code = 'connecting', side = 'chat', since`)
}

func closedChat(name string, at channel.Place, problem channel.Problem) fault {
	return fault{Channel: name, Side: oneChat, Place: at, Blocked: true, Problem: problem}
}

func (t fault) closesChat() bool { return t.Side == oneChat && t.Blocked }

func (t fault) state() channel.State {
	if t.Blocked {
		return channel.Blocked
	}
	return channel.Degraded
}

func (t fault) affects(a Address) bool {
	return t.Channel == a.Channel && t.Code != connecting && (t.Side != oneChat || t.Place.Chat == a.Place.Chat)
}

// graceEndsAt returns when the trouble is no longer retried quietly.
func (t fault) graceEndsAt(grace time.Duration) time.Time {
	if t.Blocked {
		return t.Since
	}
	return t.Since.Add(grace)
}

// where names the chat in trouble, or returns "" for a whole channel.
func (t fault) where(q store.Querier) (string, error) {
	if t.Side != oneChat {
		return "", nil
	}
	person, listed, err := people.ByAccount(q, t.Channel, t.Place.Chat)
	if listed {
		return "the direct chat with " + person.Name, err
	}
	return "the chat " + t.Place.Chat, err
}

func (ts faults) affect(a Address) bool {
	return slices.ContainsFunc(ts, func(t fault) bool { return t.affects(a) })
}

func (ts faults) holdUntil(name, chat string) time.Time {
	var until time.Time
	for _, t := range ts {
		if t.affects(Address{Channel: name, Place: channel.Place{Chat: chat}}) && t.HoldUntil.After(until) {
			until = t.HoldUntil
		}
	}
	return until
}

// record stores the trouble. One that goes on keeps its start, whatever its cause now is.
// A passing fault says nothing about a closed chat, which therefore stays closed.
func (t fault) record(tx *store.Tx) error {
	before, _, err := store.Maybe(tx, func(b *fault) []any { return []any{&b.Side, &b.Blocked, &b.Code} },
		`SELECT side, blocked, code FROM troubles WHERE channel = ? AND side = ? AND chat = ?`, t.Channel, t.Side, t.Place.Chat)
	if err != nil || before.closesChat() && !t.Blocked {
		return err
	}
	if before.Code != t.Code {
		tx.AfterCommit(func() {
			slog.Warn("channel "+string(t.state()), "channel", t.Channel, "chat", t.Place.Chat, "cause", t.Cause, "remedy", t.Remedy)
		})
	}
	tx.Wake(monitorTopic)
	return tx.Exec(`INSERT INTO troubles VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 0, 0, 0, ?) ON CONFLICT DO UPDATE SET
		blocked = excluded.blocked, code = excluded.code, cause = excluded.cause, remedy = excluded.remedy,
		probed = excluded.probed OR (probed AND code = excluded.code)`,
		t.Channel, t.Side, t.Place.Chat, t.Place.Direct, t.Blocked, t.Code, tx.Scrub(t.Cause), tx.Scrub(t.Remedy), tx.Now, t.Probed)
}

// hold records the trouble and stops sends for as long as the service asked, or else
// for a time that grows with each failure.
func (t fault) hold(tx *store.Tx, asked time.Duration) error {
	if err := t.record(tx); err != nil {
		return err
	}
	failures, err := store.Value[int](tx, `SELECT failures FROM troubles WHERE channel = ? AND side = ? AND chat = ?`, t.Channel, t.Side, t.Place.Chat)
	if err != nil {
		return err
	}
	wait := backoff(failures)
	if asked > 0 {
		wait = min(asked, longestHold) + time.Millisecond // tx.Now is rounded down
	}
	return tx.Exec(`UPDATE troubles SET failures = failures + 1, hold_until = ?, ordered = ? WHERE channel = ? AND side = ? AND chat = ?`,
		tx.Now.Add(wait), asked > 0, t.Channel, t.Side, t.Place.Chat)
}

// markConnecting keeps any trouble from before a restart, until there is proof of its end.
func markConnecting(tx *store.Tx, name string) error {
	return tx.Exec(`INSERT INTO troubles VALUES (?, 'receive', '', 0, 0, 'connecting', 'The first connection is being made.',
		'Wait a few seconds.', ?, 0, 0, 0, 0) ON CONFLICT DO UPDATE SET since = iif(blocked, since, excluded.since)`, name, tx.Now)
}

// receivingAgain ends the trouble on the receiving side, and any of the same cause on
// the sending side. Sends that only we held back are tried at once.
func receivingAgain(tx *store.Tx, name string) error {
	tx.Wake(monitorTopic)
	tx.Wake(senderTopic(name))
	tx.AfterCommit(func() { slog.Info("channel connected", "channel", name) })
	err := tx.Exec(`DELETE FROM troubles WHERE channel = ?1 AND NOT (ordered AND hold_until > ?2)
		AND code = (SELECT code FROM troubles WHERE channel = ?1 AND side = 'receive')`, name, tx.Now)
	if err != nil {
		return err
	}
	return tx.Exec(`UPDATE troubles SET hold_until = min(hold_until, ?) WHERE channel = ? AND NOT ordered`, tx.Now, name)
}

// sendingAgain ends the trouble that a delivery to the address disproves, and the
// passing trouble of chats for which nothing waits any more.
func sendingAgain(tx *store.Tx, to Address) error {
	proved, err := tx.Changed(`UPDATE incidents SET unproven = 0 WHERE channel = ? AND unproven`, to.Channel)
	if err != nil {
		return err
	}
	ended, err := store.Values[bool](tx, `DELETE FROM troubles WHERE channel = ?1 AND (side = 'send' OR side = 'chat' AND (chat = ?2
		OR NOT blocked AND hold_until <= ?3 AND NOT EXISTS
			(SELECT 1 FROM outbox WHERE state = 'pending' AND outbox.channel = ?1 AND outbox.chat = troubles.chat)))
		RETURNING side = 'chat' AND blocked`, to.Channel, to.Place.Chat, tx.Now)
	if err != nil || len(ended) == 0 && !proved {
		return err
	}
	tx.Wake(monitorTopic)
	if slices.Contains(ended, true) {
		return resendMissed(tx, to.Channel, to.Place.Chat)
	}
	return nil
}

// reopenChat ends a closed chat's trouble, if it has any.
func reopenChat(tx *store.Tx, name, chat string) error {
	wasClosed, err := tx.Changed(`DELETE FROM troubles WHERE channel = ? AND side = 'chat' AND chat = ? AND blocked`, name, chat)
	if err != nil || !wasClosed {
		return err
	}
	tx.Wake(monitorTopic)
	return resendMissed(tx, name, chat)
}

// resendMissed retries the cards, edits and notices that failed in a chat which is open
// again. Among them is the report of whatever else was lost, if it had no other way.
func resendMissed(tx *store.Tx, name, chat string) error {
	tx.Wake(senderTopic(name))
	return tx.Exec(`UPDATE outbox SET state = 'pending', finished_at = 0, reported = 0
		WHERE state IN ('sending', 'failed', 'unknown') AND state = 'failed' AND channel = ? AND chat = ?
		AND (code != '' OR kind = 'notice')`, name, chat)
}
