package relay

import (
	"log/slog"
	"slices"
	"time"

	"countersign/channel"
	"countersign/channel/people"
	"countersign/store"
)

// longestPause caps what a service may ask us to wait, in case it asks for nonsense.
const longestPause = 24 * time.Hour

// The sides of a channel that can have a fault.
const (
	receiving = "receive"
	everyChat = "send"
	oneChat   = "chat"
)

// connecting is the code of the fault that a channel has until its first connection works or fails. It
// shows in the channel's health, but is not announced and causes no failover.
const connecting = "connecting"

// A fault is something that is wrong with a channel now. It is a row of the table troubles.
type fault struct {
	Channel string
	Side    string
	Place   channel.Place
	Blocked bool
	channel.Problem
	Since       time.Time
	PausedUntil time.Time
	Probed      bool
}

type faults []fault

// loadFaults returns the worst first: blocked before degraded, a channel before a chat.
func loadFaults(q store.Querier) (faults, error) {
	return store.All(q, func(f *fault) []any {
		return []any{&f.Channel, &f.Side, &f.Place.Chat, &f.Place.Direct, &f.Blocked, &f.Code, &f.Cause, &f.Remedy, &f.Since, &f.PausedUntil, &f.Probed}
	}, `SELECT channel, side, chat, direct, blocked, code, cause, remedy, since, hold_until, probed
		FROM troubles ORDER BY blocked DESC, code = 'connecting', side = 'chat', since`)
}

func closedChat(name string, at channel.Place, problem channel.Problem) fault {
	return fault{Channel: name, Side: oneChat, Place: at, Blocked: true, Problem: problem}
}

func (f fault) closesChat() bool { return f.Side == oneChat && f.Blocked }

func (f fault) state() channel.State {
	if f.Blocked {
		return channel.Blocked
	}
	return channel.Degraded
}

func (f fault) affects(a Address) bool {
	return f.Channel == a.Channel && f.Code != connecting && (f.Side != oneChat || f.Place.Chat == a.Place.Chat)
}

// graceEndsAt returns when the fault is no longer retried quietly.
func (f fault) graceEndsAt(grace time.Duration) time.Time {
	if f.Blocked {
		return f.Since
	}
	return f.Since.Add(grace)
}

// where names the chat that has the fault, or returns "" for a whole channel.
func (f fault) where(q store.Querier) (string, error) {
	if f.Side != oneChat {
		return "", nil
	}
	person, listed, err := people.ByAccount(q, f.Channel, f.Place.Chat)
	if listed {
		return "the direct chat with " + person.Name, err
	}
	return "the chat " + f.Place.Chat, err
}

func (fs faults) affect(a Address) bool {
	return slices.ContainsFunc(fs, func(f fault) bool { return f.affects(a) })
}

func (fs faults) pausedUntil(name, chat string) time.Time {
	var until time.Time
	for _, f := range fs {
		if f.affects(Address{Channel: name, Place: channel.Place{Chat: chat}}) && f.PausedUntil.After(until) {
			until = f.PausedUntil
		}
	}
	return until
}

// record stores the fault. One that goes on keeps its start time, even if its cause has changed. A
// temporary fault does not replace that of a closed chat, as it does not show that the chat is open.
func (f fault) record(tx *store.Tx) error {
	before, _, err := store.Maybe(tx, func(b *fault) []any { return []any{&b.Side, &b.Blocked, &b.Code} },
		`SELECT side, blocked, code FROM troubles WHERE channel = ? AND side = ? AND chat = ?`, f.Channel, f.Side, f.Place.Chat)
	if err != nil || before.closesChat() && !f.Blocked {
		return err
	}
	if before.Code != f.Code {
		tx.AfterCommit(func() {
			slog.Warn("channel "+string(f.state()), "channel", f.Channel, "chat", f.Place.Chat, "cause", f.Cause, "remedy", f.Remedy)
		})
	}
	tx.Wake(monitorTopic)
	return tx.Exec(`INSERT INTO troubles VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 0, 0, 0, ?) ON CONFLICT DO UPDATE SET
		blocked = excluded.blocked, code = excluded.code, cause = excluded.cause, remedy = excluded.remedy,
		probed = excluded.probed OR (probed AND code = excluded.code)`,
		f.Channel, f.Side, f.Place.Chat, f.Place.Direct, f.Blocked, f.Code, tx.Scrub(f.Cause), tx.Scrub(f.Remedy), tx.Now, f.Probed)
}

// pauseSends records the fault and stops sends for as long as the service asked, or else
// for a time that grows with each failure.
func (f fault) pauseSends(tx *store.Tx, asked time.Duration) error {
	if err := f.record(tx); err != nil {
		return err
	}
	failures, err := store.Value[int](tx, `SELECT failures FROM troubles WHERE channel = ? AND side = ? AND chat = ?`, f.Channel, f.Side, f.Place.Chat)
	if err != nil {
		return err
	}
	wait := backoff(failures)
	if asked > 0 {
		wait = min(asked, longestPause) + time.Millisecond // tx.Now is rounded down
	}
	return tx.Exec(`UPDATE troubles SET failures = failures + 1, hold_until = ?, ordered = ? WHERE channel = ? AND side = ? AND chat = ?`,
		tx.Now.Add(wait), asked > 0, f.Channel, f.Side, f.Place.Chat)
}

// markConnecting records that a first connection is being made. A fault from before a restart stays until
// the connection has worked.
func markConnecting(tx *store.Tx, name string) error {
	return tx.Exec(`INSERT INTO troubles VALUES (?, 'receive', '', 0, 0, 'connecting', 'The first connection is being made.',
		'Wait a few seconds.', ?, 0, 0, 0, 0) ON CONFLICT DO UPDATE SET since = iif(blocked, since, excluded.since)`, name, tx.Now)
}

// receivingAgain ends the fault on the receiving side, and any of the same cause on the sending side.
// Paused sends are tried at once, unless the service asked for the pause.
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

// sendingAgain ends the faults that a delivery to the address disproves, and the temporary faults of chats
// for which nothing waits any more.
func sendingAgain(tx *store.Tx, to Address) error {
	proved, err := tx.Changed(`UPDATE incidents SET unproven = 0 WHERE channel = ? AND unproven`, to.Channel)
	if err != nil {
		return err
	}
	ended, err := store.Values[bool](tx, `DELETE FROM troubles WHERE channel = ?1 AND (side = 'send' OR side = 'chat' AND (chat = ?2
		OR NOT blocked AND hold_until <= ?3 AND NOT EXISTS
			(SELECT 1 FROM outbox WHERE state = 'pending' AND outbox.channel = ?1 AND outbox.chat = troubles.chat)))
		RETURNING side = 'chat' AND blocked`, to.Channel, to.Place.Chat, tx.Now)
	if err != nil {
		return err
	}
	if len(ended) > 0 || proved {
		tx.Wake(monitorTopic)
	}
	if slices.Contains(ended, true) {
		return resendMissed(tx, to.Channel, to.Place.Chat)
	}
	return nil
}

// reopenChat ends a closed chat's fault, if it has any.
func reopenChat(tx *store.Tx, name, chat string) error {
	wasClosed, err := tx.Changed(`DELETE FROM troubles WHERE channel = ? AND side = 'chat' AND chat = ? AND blocked`, name, chat)
	if err != nil || !wasClosed {
		return err
	}
	tx.Wake(monitorTopic)
	return resendMissed(tx, name, chat)
}

// resendMissed retries the cards, edits and notices that failed in a chat which is open again. Other
// messages are not retried, but the notice that reports their loss may be among these.
func resendMissed(tx *store.Tx, name, chat string) error {
	tx.Wake(senderTopic(name))
	return tx.Exec(`UPDATE outbox SET state = 'pending', finished_at = 0, reported = 0
		WHERE state IN ('sending', 'failed', 'unknown') AND state = 'failed' AND channel = ? AND chat = ?
		AND (code != '' OR kind = 'notice')`, name, chat)
}

// Rewind adjusts the faults to a clock that was set back by d, so that a pause lasts no longer than was
// asked, and a fault is still announced after its grace.
func Rewind(tx *store.Tx, d time.Duration) error {
	return tx.Exec(`UPDATE troubles SET hold_until = max(hold_until - ?, 0), since = min(since, ?)`, d.Milliseconds(), tx.Now)
}
