// Package digest sends the approvers one message a day that sums up the work, the failures and the spending.
//
// This package is not part of the promised API and may change.
package digest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/engine/budget"
	"countersign/engine/instance"
	"countersign/engine/internal/workflow"
	"countersign/engine/module"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
	"countersign/taskboard"
)

const digestSent = "digest.sent"

// Module is the feature "digest".
type Module struct{}

var _ interface {
	module.Configurable
	module.LastGood
	module.Worker
} = Module{}

// Name implements [module.Module].
func (Module) Name() string { return "digest" }

// Config is the [digest] table.
type Config struct {
	Enabled bool       `toml:"enabled"`
	At      text.Clock `toml:"at"`
}

// NewConfig implements [module.Configurable].
func (Module) NewConfig() (string, any) { return "digest", &Config{Enabled: true, At: 8 * 60} }

// CheckConfig implements [module.Configurable]. Decoding refuses all that can be wrong.
func (Module) CheckConfig(module.ConfigContext) error { return nil }

// StoredAs implements [module.LastGood].
func (Module) StoredAs() string { return "Digest" }

// Start implements [module.Worker].
func (Module) Start(ctx context.Context, h *module.Host) func() {
	if !instance.Table[Config](h.Settings().Tables).Enabled {
		return nil
	}
	return func() { h.DB.WorkInTx(ctx, "digest", func(tx *store.Tx) (time.Time, error) { return send(tx, h) }) }
}

// send sends the approvers the day's digest if it is due, and returns when the next is.
func send(tx *store.Tx, h *module.Host) (time.Time, error) {
	settings := h.Settings()
	config := instance.Table[Config](settings.Tables)
	if !config.Enabled {
		return time.Time{}, nil
	}
	last, _, err := audit.Search(tx, audit.Filter{Action: digestSent}, 1)
	if err == nil && len(last) == 0 {
		last, err = audit.After(tx, 0, 1)
	}
	if err != nil || len(last) == 0 {
		return config.At.After(tx.Now.In(settings.Zone)), err
	}
	if due := dueAfter(settings, last[0].At, last[0].Action == digestSent); due.After(tx.Now) {
		return due, nil
	}
	text, err := compose(tx, settings, last[0])
	if err != nil {
		return time.Time{}, err
	}
	approvers, err := people.Approvers(tx)
	if err != nil {
		return time.Time{}, err
	}
	for _, p := range slices.DeleteFunc(approvers, func(p people.Person) bool { return len(p.Accounts) == 0 }) {
		if err := h.Outbox.Post(tx, relay.Address{Person: p.Name}, relay.Outgoing{Kind: relay.Notice, Text: text}); err != nil {
			return time.Time{}, err
		}
	}
	return dueAfter(settings, tx.Now, true), audit.Append(tx, audit.System("digest"), digestSent, "", nil)
}

// dueAfter returns when the first digest after t is due. If one was sent at t, it counts as that day's, even if it was
// late or the hour has been changed since.
func dueAfter(settings *instance.Settings, t time.Time, sent bool) time.Time {
	at, local, day := instance.Table[Config](settings.Tables).At, t.In(settings.Zone), budget.DayOf(t, settings.Zone)
	due := at.After(local)
	// Where the clocks skip a day's last hour, that day's digest is due on the next, and does not stand for it.
	pushedOver := budget.DayOf(at.On(local, -1), settings.Zone) == day
	if sent && !pushedOver && budget.DayOf(due, settings.Zone) == day {
		return at.After(due)
	}
	return due
}

func compose(tx *store.Tx, settings *instance.Settings, since audit.Entry) (channel.Text, error) {
	var errs []error
	count := func(actions ...string) (total int) {
		for _, action := range actions {
			n, err := audit.CountAfter(tx, since.ID, action)
			total, errs = total+n, append(errs, err)
		}
		return total
	}
	zone := settings.Zone
	today := budget.DayOf(tx.Now, zone)
	yesterday := budget.DayOf(text.WallClock(tx.Now.In(zone)).AddDate(0, 0, -1), time.UTC)
	spend, spendErr := budget.Since(tx, yesterday)
	byDay := map[budget.Day]int64{}
	for _, s := range spend {
		byDay[s.Day] += s.Nano
	}
	pending, pendingErr := approvals.Count(tx, approvals.Pending)
	open, openErr := taskboard.CountListed(tx)
	done, doneErr := taskboard.CountEnded(tx, taskboard.Done, since.At)
	failed, failedErr := taskboard.CountEnded(tx, taskboard.Failed, since.At)
	deliveries, deliveriesErr := relay.CountDeliveries(tx)
	paused, pausedErr := workflow.LoadPauses(tx)
	head, headErr := audit.Head(tx)
	lines := []channel.Block{
		relay.Line(relay.Strong("Daily digest"), " · since ", text.Time(since.At, zone)),
		relay.Line("Work: ", text.Count(done, "task"), " done and ", failed, " failed, in ",
			text.Count(count("run.done", "run.failed", "run.limited", "run.stopped"), "run")),
		relay.Line("Proposals: ", count("proposal.approved"), " approved, ", count("proposal.rejected"), " rejected, ", count("proposal.expired"), " expired"),
		relay.Line("Trouble: ", text.Count(count("proposal.unknown", "call.unknown"), "unknown action"), ", ", text.Count(count("finding.low", "finding.high"), "finding"),
			", ", deliveries.Failed+deliveries.Unknown, " deliveries failed or unknown"),
		relay.Line("Spend: ", text.Dollars(byDay[yesterday]), " yesterday, ", text.Dollars(byDay[today]), " today"),
		relay.Line("Waiting: ", text.Count(pending, "proposal"), ", ", text.Count(open, "open task")),
	}
	if ids := slices.DeleteFunc(settings.IDs(), func(id string) bool { return !paused.Covers(id) }); len(ids) > 0 {
		lines = append(lines, relay.Line("Paused or quarantined: ", strings.Join(ids, ", ")))
	}
	return channel.Text{
		relay.Lines(lines...),
		relay.Line("To check that the audit up to now has not been rewritten, run this later:"),
		channel.Code("", "countersign audit verify --head "+head.Head()),
	}, errors.Join(append(errs, spendErr, pendingErr, openErr, doneErr, failedErr, deliveriesErr, pausedErr, headErr)...)
}
