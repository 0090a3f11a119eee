package relay

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
)

// Counts says how many deliveries are still waiting or need a person's attention.
type Counts struct {
	Pending int `json:"pending"`
	Failed  int `json:"failed"`
	// Unknown includes those whose marked repeat is pending or has arrived.
	Unknown int `json:"unknown"`
}

// CountDeliveries counts the deliveries that wait, failed or are unknown.
func CountDeliveries(q store.Querier) (Counts, error) {
	return store.One(q, func(c *Counts) []any { return []any{&c.Pending, &c.Failed, &c.Unknown} }, `
		WITH unsettled AS (SELECT state FROM outbox WHERE state IN ('sending', 'failed', 'unknown'))
		SELECT (SELECT count(*) FROM outbox WHERE state = 'pending') + (SELECT count(*) FROM unsettled WHERE state = 'sending'),
			(SELECT count(*) FROM unsettled WHERE state = 'failed'),
			(SELECT count(*) FROM unsettled WHERE state = 'unknown') +
			(SELECT count(*) FROM outbox WHERE unknowns > 0 AND state IN ('pending', 'sending', 'delivered'))`)
}

// A Delivery is a message and what has become of it.
type Delivery struct {
	ID      string `json:"id"`
	To      string `json:"to"`
	Person  string `json:"person"`
	Kind    Kind   `json:"kind"`
	Subject string `json:"subject"`
	// State is pending, delivered, failed, unknown, dropped or dismissed.
	State string `json:"state"`
	// UnknownSends counts the attempts that may or may not have arrived.
	UnknownSends int       `json:"unknown_sends"`
	MessageID    string    `json:"message_id"`
	Cause        string    `json:"cause"`
	Remedy       string    `json:"remedy"`
	Text         string    `json:"text"`
	CreatedAt    time.Time `json:"created_at"`
	// Address is what To spells.
	Address Address `json:"-"`
}

const unsettledRows = `id IN (SELECT id FROM outbox WHERE state = 'pending'
	UNION SELECT id FROM outbox WHERE state IN ('sending', 'failed', 'unknown')
	UNION SELECT id FROM outbox WHERE unknowns > 0 AND state = 'delivered')`

// Deliveries returns the newest deliveries that [CountDeliveries] counts, or with all
// set, the newest of any state.
func Deliveries(q store.Querier, all bool, limit int) ([]Delivery, error) {
	if all {
		return deliveries(q, selectRows+`ORDER BY id DESC LIMIT ?`, limit)
	}
	return deliveries(q, selectRows+`WHERE `+unsettledRows+` ORDER BY id DESC LIMIT ?`, limit)
}

// DeliveriesAbout returns the newest answers and notices about a subject.
func DeliveriesAbout(q store.Querier, subject string, limit int) ([]Delivery, error) {
	return deliveries(q, selectRows+`WHERE subject = ? AND subject != '' AND kind IN ('answer', 'notice') AND state != 'dropped'
		ORDER BY id DESC LIMIT ?`, subject, limit)
}

func deliveries(q store.Querier, query string, args ...any) ([]Delivery, error) {
	rows, err := store.All(q, (*row).fields, query, args...)
	all := make([]Delivery, len(rows))
	for i, r := range rows {
		all[i] = Delivery{
			ID: r.name(), To: r.To.String(), Person: r.To.Person, Kind: r.Kind, Subject: r.Subject, State: r.publicState(),
			UnknownSends: r.Unknowns, Cause: r.Cause, Remedy: r.Remedy, Text: text.Line(r.Body.Text.String(), 80), CreatedAt: r.CreatedAt, Address: r.To,
		}
		if r.State == delivered {
			all[i].MessageID = r.Ref.ID
		}
	}
	return all, err
}

func (r *row) publicState() string {
	if r.State == sending {
		return pending
	}
	return r.State
}

func loadRow(q store.Querier, id string) (row, error) {
	number, _ := strconv.ParseInt(strings.TrimPrefix(strings.ToLower(id), "d"), 10, 64) // no row has the id 0
	r, found, err := store.Maybe(q, (*row).fields, selectRows+`WHERE id = ?`, number)
	if err == nil && !found {
		err = refusal.Errorf("there is no delivery %q; `countersign deliveries list` shows the ids", id)
	}
	return r, err
}

// Retry queues a failed or unknown delivery again. An unknown one is marked as a possible repeat.
func (o *Outbox) Retry(tx *store.Tx, by audit.Actor, id string) error {
	r, err := loadRow(tx, id)
	if err != nil {
		return err
	}
	if r.State != failed && r.State != unknown {
		return refusal.Errorf("delivery %s is %s; only a failed or unknown one can be retried", r.name(), r.publicState())
	}
	reached, err := o.canReach(tx, r.To)
	if err != nil {
		return err
	}
	switch {
	case r.To.Channel == "":
		if err := o.enqueueFor(tx, r); err != nil {
			return err
		}
		err = r.moveTo(tx, dropped)
	case !slices.Contains(o.config().Channels, r.To.Channel):
		err = refusal.Errorf("delivery %s is for the channel %s, which is not configured; add it to countersign.toml again", r.name(), r.To.Channel)
	case !reached:
		err = refusal.Errorf("delivery %s is for the account %s, which is no longer listed as it was then; "+
			"dismiss it with `countersign deliveries dismiss %[1]s`", r.name(), r.To)
	default:
		r.Cuts = 0
		err = r.moveTo(tx, pending)
	}
	if err != nil {
		return err
	}
	return audit.Append(tx, by, "delivery.retried", r.name(), nil)
}

// enqueueFor queues a row anew for a person who had no account when it was written.
func (o *Outbox) enqueueFor(tx *store.Tx, r row) (err error) {
	if r.To, err = o.locate(tx, r.To, ""); err != nil {
		return err
	}
	if r.To.Channel == "" {
		return refusal.Errorf("%s is no longer listed, or still has no account on any channel; "+
			"give them one in countersign.toml, or dismiss the delivery", r.To.Person)
	}
	if r.Code != "" {
		return o.AddRecipients(tx, r.Subject, []Address{r.To})
	}
	return o.enqueue(tx, r)
}

// Dismiss takes a failed or unknown delivery out of the counts. If it was the last
// one for a closed chat, that chat stops counting against its channel.
func Dismiss(tx *store.Tx, by audit.Actor, id string) error {
	r, err := loadRow(tx, id)
	if err != nil {
		return err
	}
	switch {
	case r.State == failed || r.State == unknown:
		err = r.moveTo(tx, dismissed)
	case r.State == delivered && r.Unknowns > 0:
		r.Unknowns = 0
		err = r.moveTo(tx, delivered)
	default:
		err = refusal.Errorf("delivery %s is %s; only a failed or unknown one can be dismissed", r.name(), r.publicState())
	}
	if err != nil {
		return err
	}
	forgotten, err := tx.Changed(`DELETE FROM troubles WHERE channel = ?1 AND side = 'chat' AND chat = ?2 AND blocked AND NOT EXISTS
		(SELECT 1 FROM outbox WHERE state IN ('sending', 'failed', 'unknown') AND channel = ?1 AND chat = ?2)`, r.To.Channel, r.To.Place.Chat)
	if err == nil && forgotten {
		err = tx.Exec(`DELETE FROM incidents WHERE channel = ? AND chat = ?`, r.To.Channel, r.To.Place.Chat)
	}
	if err != nil {
		return err
	}
	return audit.Append(tx, by, "delivery.dismissed", r.name(), nil)
}

// Undelivered returns the newest deliveries that have ended as failed or unknown.
func Undelivered(q store.Querier, limit int) ([]Delivery, error) {
	return deliveries(q, selectRows+`WHERE id IN (SELECT id FROM outbox WHERE state IN ('sending', 'failed', 'unknown')) AND state != 'sending'
		ORDER BY id DESC LIMIT ?`, limit)
}
