// Package enginetest runs a whole instance for the tests of the engine and its modules.
//
// It imports no module: each test passes those that it needs. Tests import it with a dot, so that
// they read as the story of what people and the model do.
package enginetest

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/approvals/guard"
	"countersign/channel"
	"countersign/channel/channeltest"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/engine"
	"countersign/engine/agent"
	"countersign/engine/budget"
	"countersign/engine/calendars"
	"countersign/engine/commands"
	"countersign/engine/control"
	"countersign/engine/instance"
	"countersign/engine/model"
	"countersign/engine/module"
	"countersign/engine/retention"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/scrub"
	"countersign/store/storetest"
	"countersign/store/vault"
	"countersign/taskboard"
)

// Alice and Bob are approvers, and Carol is a member. A name is also an account id. The scrubber knows Secret.
const (
	Alice = "alice"
	Bob   = "bob"
	Carol = "carol"

	Secret = "s3cr3t-t0ken-value"
)

// Room is the chat that everyone is in.
var Room = channel.Place{Chat: "room"}

// DM returns a person's direct chat with the bot.
func DM(person string) channel.Place { return channel.Place{Chat: person, Direct: true} }

// A World is a whole instance on fake time, with an in-memory channel, a scripted model
// and a real database.
type World struct {
	T testing.TB
	// Dir holds the agents' folders, and the first database.
	Dir  string
	Chat *channeltest.Fake
	// Frozen keeps the agents as they are, whatever their folders say.
	Frozen bool

	// These count from the next start on.
	TasksDir    string
	MoreTools   []tool.Set
	Connections module.Connections
	// Connects has the modules make their own connections, as the service does.
	Connects bool
	// Threads gives the chat threads, as Rocket.Chat has them.
	Threads bool

	// Each start sets these anew. Inbox is the one that the chat's adapter was given.
	DB      *store.DB
	Host    *module.Host
	Control *control.Control
	Vault   *vault.Vault
	Inbox   channel.Inbox
	Stop    func()

	modules module.Set
	// recordings holds the bytes of each voice note by its id.
	recordings sync.Map

	mu       sync.Mutex // guards the rest
	settings *instance.Settings
	script   Script
	deploy   func(context.Context) (tool.Result, error)
	requests []model.Request
	deployed []string
	// rate is the model's price, and meter, if set, what each reply reports.
	rate        budget.Rate
	meter       func() model.Usage
	transcriber model.Transcriber
}

// InWorld runs a test in a started world with these modules, whose model does what messages say (see [Obey]).
// Afterwards it verifies the audit log.
func InWorld(t *testing.T, modules module.Set, test func(*testing.T, *World)) {
	synctest.Test(t, func(t *testing.T) {
		w := NewWorld(t, modules)
		w.Start(filepath.Join(w.Dir, "countersign.db"))
		defer func() { w.Stop() }()
		test(t, w)
		_, err := audit.Verify(w.DB)
		require.NoError(t, err)
	})
}

// NewWorld returns a world that has not started. Its agents are ops, which is the default, research and review.
func NewWorld(t testing.TB, modules module.Set) *World {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	w := &World{T: t, modules: modules, Dir: filepath.Join(t.TempDir(), "agents"), Chat: channeltest.NewFake(), script: Obey}
	require.NoError(t, os.Mkdir(w.Dir, 0o700))
	w.settings = &instance.Settings{
		Registry: agent.Registry{Default: "ops"}, Zone: time.UTC,
		Budget: budget.DefaultConfig(), Tasks: taskboard.DefaultConfig(), Nudges: taskboard.DefaultNudges(),
	}
	for _, id := range []string{"ops", "research", "review"} {
		require.NoError(t, os.Mkdir(filepath.Join(w.Dir, id), 0o700))
		w.settings.Agents = append(w.settings.Agents, &agent.Agent{ID: id, Dir: filepath.Join(w.Dir, id), Settings: agent.Settings{
			Tools: []string{"files", "tasks", "test"}, Parallel: 4, MaxContextTokens: 64_000, Limits: agent.DefaultLimits(),
		}})
	}
	return w
}

// Start is [World.Open], and waits until everything has settled.
func (w *World) Start(path string) {
	w.Open(path)
	synctest.Wait()
}

// Open starts the instance on the database at path, which it makes if there is none. It needs no fake time.
func (w *World) Open(path string) {
	secrets := scrub.New()
	secrets.Add(Secret)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		require.NoError(w.T, os.WriteFile(path, w.emptyDatabase(), 0o600))
	}
	db, err := store.Open(context.Background(), path, secrets, w.schemas()...)
	require.NoError(w.T, err)
	names := []string{"chat"}
	outbox := relay.NewOutbox(func() relay.Config { return relay.Config{Grace: time.Minute, Channels: names, Fallback: names} })
	service := approvals.NewService(outbox, func() approvals.Config {
		return approvals.Config{Channels: names, ExpireAfter: 24 * time.Hour, MaxOpen: 100, EscalateAfter: 15 * time.Minute, Zone: time.UTC}
	})
	w.DB, w.Vault = db, vault.New(db, vault.Options{Home: w.Dir, Backend: vault.File})
	w.mu.Lock()
	settings := *w.settings
	settings.Calendars = calendars.In(w.Dir)
	settings.TasksDir, w.settings = w.TasksDir, &settings
	w.mu.Unlock()
	w.Host = module.NewHost(module.Host{
		DB: db, Vault: w.Vault, Outbox: outbox, Approvals: service, Settings: w.Settings, Reload: w.Reload,
		Modules: append(slices.Clone(w.modules), append(module.Tools{w.tools()}, w.MoreTools...)),
		Model:   func(id string) model.Completer { return modelOf{w, id} }, Transcriber: w.currentTranscriber,
	})
	w.Control = w.Host.Control
	var adapter channel.Adapter = tapped{w.Chat, w}
	if w.Threads {
		adapter = w.Chat.WithThreads()
	}
	conn := outbox.Conn(db, "chat", adapter, commands.NewHandler(w.Host))
	var connections []module.Connections
	if w.Connections != nil {
		connections = append(connections, w.Connections)
	}
	var made []module.Connections
	for _, m := range module.Each[module.Connector](w.modules) {
		if w.Connects {
			made = append(made, m.Connect(w.Host))
		}
	}
	connections = append(connections, made...)
	e := engine.New(w.Host, func(name string) *relay.Conn { return map[string]*relay.Conn{"chat": conn}[name] }, connections...)
	storetest.Write(w.T, db, func(tx *store.Tx) error {
		return people.Sync(tx, []people.Person{
			{Name: Alice, Role: people.Approver, Accounts: map[string]string{"chat": Alice}},
			{Name: Bob, Role: people.Approver, Accounts: map[string]string{"chat": Bob}},
			{Name: Carol, Role: people.Member, Accounts: map[string]string{"chat": Carol}},
		})
	})
	ctx, cancel := context.WithCancel(context.Background())
	var workers sync.WaitGroup
	workers.Go(func() { conn.Run(ctx, func() {}) })
	workers.Go(func() { outbox.Monitor(ctx, db) })
	workers.Go(func() { _ = e.Run(ctx) }) // it fails only when it is stopped before it has started
	w.Stop = func() {
		cancel()
		workers.Wait()
		for _, each := range made {
			each.Close()
		}
		require.NoError(w.T, db.Close())
	}
}

func (w *World) schemas() []store.Schema {
	return append(w.modules.Schemas(), audit.Schema, people.Schema, relay.Schema, approvals.Schema,
		taskboard.Schema, vault.Schema, engine.Schema, budget.Schema, guard.Schema)
}

// emptyDatabases holds the bytes of a migrated database for each set of modules.
var emptyDatabases sync.Map

// emptyDatabase migrates once in a process, as that takes longer than most tests.
func (w *World) emptyDatabase() []byte {
	var key string
	for _, m := range w.modules {
		key += m.Name() + " "
	}
	if data, found := emptyDatabases.Load(key); found {
		return data.([]byte)
	}
	path := filepath.Join(w.T.TempDir(), "empty.db")
	db, err := store.Open(context.Background(), path, scrub.New(), w.schemas()...)
	require.NoError(w.T, err)
	require.NoError(w.T, db.Close())
	data, err := os.ReadFile(path)
	require.NoError(w.T, err)
	emptyDatabases.Store(key, data)
	return data
}

// tapped is an adapter that gives away its inbox, and has the world's recordings.
type tapped struct {
	*channeltest.Fake
	world *World
}

func (t tapped) Run(ctx context.Context, in channel.Inbox) error {
	t.world.Inbox = in
	return t.Fake.Run(ctx, in)
}

// Crash goes on from the files as they are this instant, as a start after kill -9 would.
// Whatever the old instance does while it winds down reaches nobody.
func (w *World) Crash(downtime time.Duration) {
	synctest.Wait()
	path, err := store.Value[string](w.DB, `SELECT file FROM pragma_database_list`)
	require.NoError(w.T, err)
	copied := filepath.Join(w.T.TempDir(), "countersign.db")
	for _, suffix := range []string{"", "-wal"} {
		data, err := os.ReadFile(path + suffix)
		require.NoError(w.T, err)
		require.NoError(w.T, os.WriteFile(copied+suffix, data, 0o600))
	}
	gone := &channel.Error{Failure: channel.NotSent}
	w.Chat.OnSend(func(channel.Message) (bool, error) { return false, gone })
	w.Chat.OnEdit(func(channel.Ref) error { return gone })
	w.Stop()
	w.Chat.OnSend(nil)
	w.Chat.OnEdit(nil)
	time.Sleep(downtime)
	w.Start(copied)
}

// Wait lets fake time pass, and everything settle.
func (w *World) Wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// Day is 24 hours.
const Day = 24 * time.Hour

// SweepAfter restarts the instance that many days later, and sweeps with a retention of kept days.
func (w *World) SweepAfter(days, kept time.Duration) {
	path, err := store.Value[string](w.DB, `SELECT file FROM pragma_database_list`)
	require.NoError(w.T, err)
	w.Stop()
	time.Sleep(days * Day)
	w.Start(path)
	age := kept * Day
	c := retention.Config{Conversations: age, AgentMessages: age, Tasks: age, Deliveries: age, Trash: age}
	require.NoError(w.T, retention.Pruner{Host: w.Host, Config: func() retention.Config { return c }}.Sweep(w.T.Context()))
}

// ExpectLinearWork runs a job at a fifth of its size and at its whole size, each in a new world, and compares what
// the two allocate. Linear work takes five times as much, and quadratic work twenty-five times.
func ExpectLinearWork(t *testing.T, modules module.Set, size int, job func(w *World, size int), check func(t *testing.T, w *World, size int)) {
	allocated := func(size int) (bytes uint64) {
		InWorld(t, modules, func(t *testing.T, w *World) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			job(w, size)
			synctest.Wait()
			runtime.ReadMemStats(&after)
			bytes = after.TotalAlloc - before.TotalAlloc
			check(t, w, size)
		})
		return bytes
	}
	small, large := allocated(size/5), allocated(size)
	assert.Less(t, float64(large)/float64(small), 7.0, "%d bytes against %d", large, small)
}
