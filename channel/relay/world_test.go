package relay_test

import (
	"context"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"countersign/channel"
	"countersign/channel/channeltest"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/storetest"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	os.Exit(m.Run())
}

const repeatMark = "Possible repeat"

var (
	// direct is alice's chat on every channel, and bobs is bob's.
	direct = channel.Place{Chat: "1001", Direct: true}
	bobs   = channel.Place{Chat: "1002", Direct: true}
	room   = channel.Place{Chat: "room"}

	alice = people.Person{Name: "alice", Role: people.Approver, Accounts: map[string]string{"a": "1001", "b": "1001", "c": "1001"}}
	bob   = people.Person{Name: "bob", Role: people.Member, Accounts: map[string]string{"a": "1002"}}

	aliceOnA = relay.Address{Person: "alice", Channel: "a", Place: direct}
	aliceOnB = relay.Address{Person: "alice", Channel: "b", Place: direct}
	bobOnA   = relay.Address{Person: "bob", Channel: "a", Place: bobs}
	roomOnA  = relay.Address{Channel: "a", Place: room}

	operator = audit.System("test")
)

// A world is a relay with the channels a, b and c, on a clock of its own.
type world struct {
	*testing.T
	db      *store.DB
	outbox  *relay.Outbox
	a, b, c *channeltest.Fake
	// adapterA is w.a, unless a test wraps it before the start.
	adapterA channel.Adapter
	connA    *relay.Conn
	config   atomic.Pointer[relay.Config]
	stop     func()

	mu     sync.Mutex
	heard  []relay.Incoming
	handle func(*store.Tx, relay.Incoming) (string, error)
}

func scene(t *testing.T, play func(w *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, a: channeltest.NewFake(), b: channeltest.NewFake(), c: channeltest.NewFake(), stop: func() {}}
		w.db, w.adapterA = storetest.Open(t, audit.Schema, people.Schema, relay.Schema), w.a
		config := relay.DefaultConfig()
		w.config.Store(&config)
		w.use("a", "b", "c")
		w.outbox = relay.NewOutbox(func() relay.Config { return *w.config.Load() })
		w.list(alice, bob)
		defer func() { w.stop() }()
		play(w)
	})
}

func (w *world) configure(change func(*relay.Config)) {
	config := *w.config.Load()
	change(&config)
	w.config.Store(&config)
}

func (w *world) use(channels ...string) {
	w.configure(func(c *relay.Config) { c.Channels, c.Fallback = channels, channels })
}

// start starts the relay, or restarts it.
func (w *world) start() {
	w.stop()
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	adapters := map[string]channel.Adapter{"a": w.adapterA, "b": w.b, "c": w.c}
	for _, name := range w.config.Load().Channels {
		conn := w.outbox.Conn(w.db, name, adapters[name], w)
		if name == "a" {
			w.connA = conn
		}
		running.Go(func() { conn.Run(ctx, func() {}) })
	}
	running.Go(func() { w.outbox.Monitor(ctx, w.db) })
	w.stop = func() { cancel(); running.Wait() }
	synctest.Wait()
}

func (w *world) Menu() []channel.Command { return []channel.Command{{Name: "help"}} }

func (w *world) Handle(tx *store.Tx, in relay.Incoming) (string, error) {
	tx.AfterCommit(func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.heard = append(w.heard, in)
	})
	if w.handle != nil {
		return w.handle(tx, in)
	}
	return "noted", nil
}

func (w *world) events() []relay.Incoming {
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.heard)
}

// pass moves the bubble's clock on.
func (*world) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (w *world) try(change func(*store.Tx) error) error {
	defer synctest.Wait()
	return w.db.Write(w.Context(), change)
}

func (w *world) write(change func(*store.Tx) error) {
	w.Helper()
	require.NoError(w, w.try(change))
}

func (w *world) list(everyone ...people.Person) {
	w.write(func(tx *store.Tx) error { return people.Sync(tx, everyone) })
}

func (w *world) send(to relay.Address, l relay.Outgoing) {
	w.write(func(tx *store.Tx) error { return w.outbox.Post(tx, to, l) })
}

func (w *world) post(to relay.Address, kind relay.Kind, texts ...string) {
	for _, text := range texts {
		w.send(to, relay.Outgoing{Kind: kind, Text: channel.Plain(text)})
	}
}

func openCard(text string) relay.Card {
	return relay.Card{Subject: "p1", Text: channel.Plain(text), Choices: []relay.Choice{{Label: "Approve", Verb: "approve"}}}
}

func closedCard(text string) relay.Card { return relay.Card{Subject: "p1", Text: channel.Plain(text)} }

func (w *world) postCard(c relay.Card, to ...relay.Address) {
	w.write(func(tx *store.Tx) error { return w.outbox.PostCard(tx, c, to) })
}

func (w *world) rewrite(c relay.Card) {
	w.write(func(tx *store.Tx) error { return w.outbox.Rewrite(tx, c) })
}

func (w *world) retry(id string) error {
	return w.try(func(tx *store.Tx) error { return w.outbox.Retry(tx, operator, id) })
}

func (w *world) dismiss(id string) error {
	return w.try(func(tx *store.Tx) error { return relay.Dismiss(tx, operator, id) })
}

func (w *world) counts() relay.Counts {
	counts, err := relay.CountDeliveries(w.db)
	require.NoError(w, err)
	return counts
}

// first returns the oldest delivery.
func (w *world) first() relay.Delivery {
	all, err := relay.Deliveries(w.db, true, 1000)
	require.NoError(w, err)
	require.NotEmpty(w, all)
	return all[len(all)-1]
}

// health returns channel a's.
func (w *world) health() relay.Health {
	synctest.Wait()
	all, err := w.outbox.Health(w.db)
	require.NoError(w, err)
	return all[0]
}

func texts(f *channeltest.Fake, at channel.Place) []string {
	return saying(f, at, "")
}

// saying returns the texts at the place that contain the phrase.
func saying(f *channeltest.Fake, at channel.Place, phrase string) []string {
	synctest.Wait()
	var found []string
	for _, p := range f.Posts(at) {
		if strings.Contains(p.Text, phrase) {
			found = append(found, p.Text)
		}
	}
	return found
}

func fault(failure channel.Failure) *channel.Error {
	code := string(failure)
	return &channel.Error{Failure: failure, Problem: channel.Problem{Code: code, Cause: "Cause of " + code + ".", Remedy: "Remedy for " + code + "."}}
}

const always = 1 << 30

// failSends ends the next n sends in err, and counts all sends.
func failSends(f *channeltest.Fake, n int64, posted bool, err error) *atomic.Int64 {
	var sends atomic.Int64
	f.OnSend(func(channel.Message) (bool, error) {
		if sends.Add(1) <= n {
			return posted, err
		}
		return true, nil
	})
	return &sends
}

// failChat ends every send to one chat in err.
func failChat(f *channeltest.Fake, at channel.Place, err error) {
	f.OnSend(func(m channel.Message) (bool, error) {
		if m.To.Chat == at.Chat {
			return false, err
		}
		return true, nil
	})
}

// holdSends keeps each send under way until release says how they all end.
func holdSends(f *channeltest.Fake) (release func(error)) {
	released := make(chan struct{})
	var outcome error
	f.OnSend(func(channel.Message) (bool, error) {
		<-released
		return outcome == nil, outcome
	})
	return func(err error) {
		outcome = err
		f.OnSend(nil)
		close(released)
		synctest.Wait()
	}
}
