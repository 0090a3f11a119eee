package relay_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"countersign/channel"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/health"
	"countersign/store/storetest"
)

// A moodyProber answers as the chat's id says.
type moodyProber struct{ channel.Adapter }

func (moodyProber) Identify(context.Context) (string, error) { return "bot", nil }

func (moodyProber) Reach(ctx context.Context, at channel.Place) error {
	switch at.Chat {
	case "closed":
		return &channel.Error{Failure: channel.ChatClosed}
	case "silent":
		<-ctx.Done()
	}
	return ctx.Err()
}

func statusByCheck(results []health.Result) map[string]health.Status {
	all := map[string]health.Status{}
	for _, f := range results {
		all[f.Check] = f.Status
	}
	return all
}

func TestProbeChecksTellClosedFromUnknown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outbox := relay.NewOutbox(func() relay.Config {
			return relay.Config{Notify: []relay.Address{{Person: "bob"}, {Channel: "chat", Place: channel.Place{Chat: "silent"}}}}
		})
		results := outbox.ProbeChecks(t.Context(), nil, "chat", moodyProber{}, []people.Person{
			{Name: "alice", Role: people.Approver, Accounts: map[string]string{"chat": "closed"}},
			{Name: "bob", Role: people.Member, Accounts: map[string]string{"chat": "open"}},
			{Name: "carol", Role: people.Member, Accounts: map[string]string{"chat": "closed"}},
		})
		assert.Equal(t, map[string]health.Status{
			"channel:chat": health.OK, "reach:chat:alice": health.Fail, "reach:chat:bob": health.OK, "reach:chat:silent": health.Warn,
		}, statusByCheck(results))
	})
}

func TestChecksOfWhatIsOnRecord(t *testing.T) {
	db := storetest.Open(t, relay.Schema)
	storetest.Write(t, db, func(tx *store.Tx) error {
		return errors.Join(
			tx.Exec(`INSERT INTO troubles VALUES ('chat', 'receive', '', 0, 1, 'code', 'Revoked.', 'Renew it.', 1, 1, 0, 0, 0)`),
			tx.Exec(`INSERT INTO outbox (key, channel, chat, direct, thread, person, kind, bulk, subject, body, code, state, created_at)
				SELECT value, 'chat', '1', 1, '', '', 'notice', 0, '', '{}', '', value, 1 FROM json_each('["failed", "unknown"]')`))
	})
	outbox := relay.NewOutbox(func() relay.Config { return relay.Config{Channels: []string{"chat", "other"}} })
	assert.Equal(t, map[string]health.Status{"health:chat": health.Fail, "health:other": health.OK}, statusByCheck(outbox.HealthChecks(db, true)))
	assert.Equal(t, health.Warn, outbox.HealthChecks(db, false)[0].Status, "it may have been mended since")
	assert.Equal(t, map[string]health.Status{"deliveries:failed": health.Warn, "deliveries:unknown": health.Warn}, statusByCheck(relay.DeliveryChecks(db)))
}
