package relay

import (
	"context"
	"maps"
	"slices"
	"time"

	"countersign/channel"
	"countersign/store"
	"countersign/store/text"
)

const (
	// idleFaultLife is how long the fault of a failed send is kept once its chat has nothing left to send.
	idleFaultLife = 10 * time.Minute
	reportEvery   = time.Minute
	maxReported   = 5
	// healthSubject marks the monitor's own notices, whose failure must not cause another notice.
	healthSubject = "health"
)

type monitor struct {
	*Outbox
	nextReport time.Time
}

// Monitor announces faults and their end, moves cards and notices to channels that work,
// and reports deliveries that failed or are unknown, until ctx ends.
func (o *Outbox) Monitor(ctx context.Context, db *store.DB) {
	m := &monitor{Outbox: o}
	db.WorkInTx(ctx, monitorTopic, m.step)
}

func (m *monitor) step(tx *store.Tx) (time.Time, error) {
	if err := m.removeObsolete(tx); err != nil {
		return time.Time{}, err
	}
	known, err := loadFaults(tx)
	if err != nil {
		return time.Time{}, err
	}
	var next time.Time
	var pastGrace faults
	for _, f := range known {
		switch at := f.graceEndsAt(m.config().Grace); {
		case f.Code == connecting:
		case at.After(tx.Now):
			next = store.Earliest(next, at)
		default:
			pastGrace = append(pastGrace, f)
			next = store.Earliest(next, tx.Now.Add(idleFaultLife))
		}
	}
	if err := m.failOver(tx, known, pastGrace); err != nil {
		return next, err
	}
	news, settleAt, err := m.incidentNews(tx, known, pastGrace)
	if err != nil {
		return next, err
	}
	reportAt, err := m.addLosses(tx, news)
	if err != nil {
		return next, err
	}
	for _, name := range slices.Sorted(maps.Keys(news)) {
		if err := m.notify(tx, Outgoing{Kind: Notice, Subject: healthSubject, Text: news[name]}, name); err != nil {
			return next, err
		}
	}
	return store.Earliest(next, settleAt, reportAt), nil
}

// removeObsolete fails the deliveries of channels that are no longer configured, and deletes the faults
// and incidents that have expired or whose channel or account is gone.
func (m *monitor) removeObsolete(tx *store.Tx) error {
	configured := store.JSON(append([]string{}, m.config().Channels...))
	orphans, err := store.All(tx, (*row).fields, selectRows+`WHERE id IN (
		SELECT id FROM outbox WHERE state = 'pending' AND channel NOT IN (SELECT value FROM json_each(?1)) UNION ALL
		SELECT id FROM outbox WHERE state IN ('sending', 'failed', 'unknown') AND state = 'sending'
			AND channel NOT IN (SELECT value FROM json_each(?1)))`, configured)
	if err != nil {
		return err
	}
	for _, r := range orphans {
		from := r.State
		r.InDoubt = r.InDoubt || from == sending
		r.Cause, r.Remedy = channelGone(r.To.Channel)
		r.giveUp()
		if _, err := r.save(tx, from); err != nil {
			return err
		}
	}
	// The chat of an account that is gone has not recovered, so its incident goes with it.
	const gone = `side = 'chat' AND blocked AND direct AND (channel, chat) NOT IN (SELECT channel, account FROM accounts)`
	if err := tx.Exec(`DELETE FROM incidents WHERE (channel, chat) IN (SELECT channel, chat FROM troubles WHERE ` + gone + `)`); err != nil {
		return err
	}
	if err := tx.Exec(`DELETE FROM troubles WHERE channel NOT IN (SELECT value FROM json_each(?)) OR `+gone, configured); err != nil {
		return err
	}
	if err := expireIdleFaults(tx); err != nil {
		return err
	}
	return tx.Exec(`DELETE FROM incidents WHERE channel NOT IN (SELECT value FROM json_each(?))`, configured)
}

// expireIdleFaults deletes the faults of chats for which nothing has waited in a while. No recovery is
// announced, as the announcement could fail in turn and start the cycle again.
func expireIdleFaults(tx *store.Tx) error {
	channels, err := store.Values[string](tx, `DELETE FROM troubles WHERE side = 'chat' AND NOT blocked AND hold_until < ? AND NOT EXISTS
		(SELECT 1 FROM outbox WHERE state = 'pending' AND outbox.channel = troubles.channel AND outbox.chat = troubles.chat)
		RETURNING channel`, tx.Now.Add(-idleFaultLife))
	if err != nil || len(channels) == 0 {
		return err
	}
	return tx.Exec(`UPDATE incidents SET unproven = 1 WHERE chat = '' AND told != 'ok' AND channel IN (SELECT value FROM json_each(?))`,
		store.JSON(channels))
}

// addLosses adds the deliveries that ended badly to each channel's news, in bundles. It
// returns when to report those that it left.
func (m *monitor) addLosses(tx *store.Tx, news map[string]channel.Text) (time.Time, error) {
	// A card is not lost to a person who has another copy.
	const unreported = `state IN ('sending', 'failed', 'unknown') AND state != 'sending' AND NOT reported AND subject != 'health'
		AND NOT EXISTS (SELECT 1 FROM card_copies mine JOIN card_copies other USING (card, person)
			JOIN outbox sent ON sent.code = other.code AND sent.code != ''
			WHERE mine.code = outbox.code AND other.code != mine.code AND sent.state IN ('pending', 'sending', 'delivered'))`
	lost, err := store.All(tx, (*row).fields, selectRows+`WHERE `+unreported+` ORDER BY id LIMIT 1000`)
	if err != nil || len(lost) == 0 {
		return time.Time{}, err
	}
	if len(news) == 0 && tx.Now.Before(m.nextReport) {
		return m.nextReport, nil
	}
	m.nextReport = tx.Now.Add(reportEvery)
	lines := map[string][]channel.Block{}
	for _, r := range lost {
		verdict := "failed"
		if r.State == unknown {
			verdict = "may not have arrived (unknown)"
		}
		lines[r.To.Channel] = append(lines[r.To.Channel], Line("• ", r.name(), ", ", r.describe(), ", ", verdict, ": ", r.Cause))
		if err := tx.Exec(`UPDATE outbox SET reported = 1 WHERE id = ?`, r.ID); err != nil {
			return time.Time{}, err
		}
	}
	for name, all := range lines {
		news[name] = append(news[name],
			Lines(slices.Insert(all[:min(len(all), maxReported)], 0, Line(Strong("⚠️ "+text.Count(len(all), "message")+" not delivered")))...),
			Line("On the host, ", Mono("countersign deliveries list"), " shows them and ", Mono("countersign deliveries retry ID"), " sends one again."))
	}
	return m.nextReport, nil
}

// describe leaves out the text of the row, which may be private.
func (r *row) describe() string {
	what := string(r.Kind)
	if r.Subject != "" {
		what += " about " + r.Subject
	}
	if r.To.Place.Direct && r.To.Person != "" {
		return what + " for " + r.To.Person + " on " + r.To.Channel
	}
	return what + " for " + r.To.String()
}
