package engine_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"countersign/engine/instance"
	"countersign/engine/module"
	"countersign/engine/modules/agents"
	"countersign/engine/modules/digest"
	"countersign/engine/modules/files"
	"countersign/engine/modules/mcp"
	"countersign/engine/modules/memory"
	"countersign/engine/modules/runbook"
	"countersign/engine/modules/search"
	"countersign/engine/modules/security"
	"countersign/engine/modules/shell"
	"countersign/engine/modules/skills"
	"countersign/engine/modules/tasks"
	"countersign/engine/modules/web"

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
	"countersign/engine/commands"
	"countersign/engine/control"
	"countersign/engine/model"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/scrub"
	"countersign/store/storetest"
	"countersign/store/vault"
	"countersign/taskboard"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	os.Exit(m.Run())
}

// Alice and bob are approvers, and carol is a member. A name is also an account id.
const (
	alice = "alice"
	bob   = "bob"
	carol = "carol"

	secret = "s3cr3t-t0ken-value"
)

// builtIn are the modules of a real build.
var builtIn = module.Set{runbook.Module{}, files.Module{}, web.Module{}, search.Module{}, memory.Module{}, skills.Module{}, tasks.Module{}, shell.Module{}, agents.Module{}, security.Module{}, mcp.Module{}, digest.Module{}}

var room = channel.Place{Chat: "room"}

func dm(person string) channel.Place { return channel.Place{Chat: person, Direct: true} }

// A world is a whole instance on fake time, with an in-memory channel, a scripted model
// and a real database.
type world struct {
	t       testing.TB
	dir     string
	chat    *channeltest.Fake
	db      *store.DB
	host    *module.Host
	control *control.Control
	vault   *vault.Vault
	stop    func()
	// inbox is the one that the chat's adapter was last given.
	inbox channel.Inbox
	// tasksDir is read from the next start on.
	tasksDir string
	// frozen keeps the registry as it is, whatever the folders say.
	frozen bool
	// moreTools and servers count from the next start on, too.
	moreTools []tool.Set
	servers   module.Connections

	mu       sync.Mutex // guards the rest
	registry *instance.Settings
	script   func(context.Context, model.Request) (model.Reply, error)
	deploy   func(context.Context) (tool.Result, error)
	requests []model.Request
	deployed []string
	// rate is the model's price, and meter, if set, what each reply reports.
	rate  budget.Rate
	meter func() model.Usage
}

// inWorld runs a test in a started world, whose model does what messages say (see obey).
func inWorld(t *testing.T, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		w.start(filepath.Join(w.dir, "countersign.db"))
		defer func() { w.stop() }()
		test(t, w)
		_, err := audit.Verify(w.db)
		require.NoError(t, err)
	})
}

func newWorld(t testing.TB) *world {
	w := &world{t: t, dir: filepath.Join(t.TempDir(), "agents"), chat: channeltest.NewFake(), script: obey}
	require.NoError(t, os.Mkdir(w.dir, 0o700))
	w.registry = &instance.Settings{Registry: agent.Registry{Default: "ops"}, Zone: time.UTC, Budget: budget.DefaultConfig(), Tasks: taskboard.DefaultConfig(), Nudges: taskboard.DefaultNudges()}
	for _, id := range []string{"ops", "research", "review"} {
		require.NoError(t, os.Mkdir(filepath.Join(w.dir, id), 0o700))
		w.registry.Agents = append(w.registry.Agents, &agent.Agent{ID: id, Dir: filepath.Join(w.dir, id), Settings: agent.Settings{
			Tools: []string{"files", "tasks", "test"}, Parallel: 4, MaxContextTokens: 64_000, Limits: agent.DefaultLimits(),
		}})
	}
	return w
}

func (w *world) start(path string) {
	w.open(path)
	synctest.Wait()
}

type tapped struct {
	*channeltest.Fake
	inbox *channel.Inbox
}

func (t tapped) Run(ctx context.Context, in channel.Inbox) error {
	*t.inbox = in
	return t.Fake.Run(ctx, in)
}

func (w *world) open(path string) {
	secrets := scrub.New()
	secrets.Add(secret)
	db, err := store.Open(context.Background(), path, secrets, append(builtIn.Schemas(), audit.Schema, people.Schema, relay.Schema, approvals.Schema, taskboard.Schema, vault.Schema, engine.Schema, budget.Schema, guard.Schema)...)
	require.NoError(w.t, err)
	names := []string{"chat"}
	outbox := relay.NewOutbox(func() relay.Config { return relay.Config{Grace: time.Minute, Channels: names, Fallback: names} })
	book := approvals.NewService(outbox, func() approvals.Config {
		return approvals.Config{Channels: names, ExpireAfter: 24 * time.Hour, MaxOpen: 100, EscalateAfter: 15 * time.Minute, Zone: time.UTC}
	})
	w.db, w.vault = db, vault.New(db, vault.Options{Home: w.dir, Backend: vault.File})
	w.mu.Lock()
	settings := *w.registry
	settings.TasksDir, w.registry = w.tasksDir, &settings
	w.mu.Unlock()
	w.host = module.NewHost(module.Host{
		DB: db, Vault: w.vault, Outbox: outbox, Approvals: book, Settings: w.currentSettings, Reload: w.reload,
		Modules: append(slices.Clone(builtIn), append(module.Tools{w.tools()}, w.moreTools...)),
		Model:   func(id string) model.Completer { return modelOf{w, id} },
	})
	w.control = w.host.Control
	link := outbox.Conn(db, "chat", tapped{w.chat, &w.inbox}, commands.NewHandler(w.host))
	var connections []module.Connections
	if w.servers != nil {
		connections = append(connections, w.servers)
	}
	e := engine.New(w.host, func(name string) *relay.Conn { return map[string]*relay.Conn{"chat": link}[name] }, connections...)
	storetest.Write(w.t, db, func(tx *store.Tx) error {
		return people.Sync(tx, []people.Person{
			{Name: alice, Role: people.Approver, Accounts: map[string]string{"chat": alice}},
			{Name: bob, Role: people.Approver, Accounts: map[string]string{"chat": bob}},
			{Name: carol, Role: people.Member, Accounts: map[string]string{"chat": carol}},
		})
	})
	ctx, cancel := context.WithCancel(context.Background())
	var workers sync.WaitGroup
	workers.Go(func() { link.Run(ctx, func() {}) })
	workers.Go(func() { outbox.Monitor(ctx, db) })
	workers.Go(func() { _ = e.Run(ctx) }) // it fails only when it is stopped before it has started
	w.stop = func() {
		cancel()
		workers.Wait()
		require.NoError(w.t, db.Close())
	}
}

// crash goes on from the files as they are this instant, as a start after kill -9 would.
// Whatever the old instance does while it winds down reaches nobody.
func (w *world) crash(downtime time.Duration) {
	synctest.Wait()
	path, err := store.Value[string](w.db, `SELECT file FROM pragma_database_list`)
	require.NoError(w.t, err)
	copied := filepath.Join(w.t.TempDir(), "countersign.db")
	for _, suffix := range []string{"", "-wal"} {
		data, err := os.ReadFile(path + suffix)
		require.NoError(w.t, err)
		require.NoError(w.t, os.WriteFile(copied+suffix, data, 0o600))
	}
	gone := &channel.Error{Failure: channel.NotSent}
	w.chat.OnSend(func(channel.Message) (bool, error) { return false, gone })
	w.chat.OnEdit(func(channel.Ref) error { return gone })
	w.stop()
	w.chat.OnSend(nil)
	w.chat.OnEdit(nil)
	time.Sleep(downtime)
	w.start(copied)
}

func (w *world) currentSettings() *instance.Settings {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.registry
}

// reload reads the agents from their folders, if the registry names theirs.
func (w *world) reload(context.Context) (err error) {
	if w.currentSettings().Dir != "" && !w.frozen {
		w.changeSettings(func(r *instance.Settings) {
			var loaded []*agent.Agent
			if loaded, err = agent.LoadAll(r.Dir, r.Context); err == nil {
				r.Agents = loaded
			}
		})
	}
	return err
}

// configure changes the agent ops, as a new agent.toml would.
func (w *world) configure(change func(*agent.Agent)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	registry, ops := *w.registry, *w.registry.Agents[0]
	change(&ops)
	registry.Agents = append([]*agent.Agent{&ops}, registry.Agents[1:]...)
	w.registry = &registry
}

func (w *world) setPolicy(tool string, rule approvals.Rule) {
	w.configure(func(a *agent.Agent) { a.Policy = approvals.Policy{tool: rule} })
}

func (w *world) setScript(script func(context.Context, model.Request) (model.Reply, error)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.script = script
}

func (w *world) onDeploy(f func(context.Context) (tool.Result, error)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.deploy = f
}

// modelOf names the agent's model in each request, as the lineup does in a real instance.
type modelOf struct {
	world *world
	agent string
}

func (m modelOf) Complete(ctx context.Context, r model.Request) (model.Reply, error) {
	if a := m.world.currentSettings().Get(m.agent); a != nil {
		r.Model = cmp.Or(r.Model, a.Model)
	}
	return m.world.Complete(ctx, r)
}

func (m modelOf) RateOf(ctx context.Context, _ ...string) budget.Rate { return m.Rate(ctx) }

func (m modelOf) Rate(context.Context) budget.Rate {
	m.world.mu.Lock()
	defer m.world.mu.Unlock()
	return m.world.rate
}

// Complete refuses a history with an unanswered call or a stray result, as real models do.
func (w *world) Complete(ctx context.Context, r model.Request) (model.Reply, error) {
	var open []model.Call
	for _, m := range append(slices.Clone(r.Messages), model.Message{Role: model.RoleUser}) {
		switch {
		case m.Role == model.RoleTool && len(open) > 0 && open[0].ID == m.CallID:
			open = open[1:]
		case m.Role == model.RoleTool || len(open) > 0:
			w.t.Errorf("a call and its result are apart: %+v", r.Messages)
		default:
			open = m.Calls
		}
	}
	w.mu.Lock()
	w.requests = append(w.requests, r)
	script, meter := w.script, w.meter
	w.mu.Unlock()
	reply, err := script(ctx, r)
	if err == nil {
		reply.Usage = model.Usage{Prompt: 100, Completion: 20, Cached: 10, CostNano: 1_000_000, CostKnown: true}
		if meter != nil {
			reply.Usage = meter()
		}
	}
	return reply, err
}

var order = regexp.MustCompile(`(?m)call (\w+) (\{.*\})$`)

// obey makes a call for each `call TOOL {ARGS}` that ends a line of a person's message
// or a task, hangs on "hang", and otherwise repeats what it was last told.
func obey(ctx context.Context, r model.Request) (model.Reply, error) {
	last := r.Messages[len(r.Messages)-1]
	if last.Role != model.RoleUser || strings.Contains(last.Content, "[Countersign]") {
		return says("told: " + last.Content), nil
	}
	if strings.HasSuffix(last.Content, "hang") {
		<-ctx.Done()
		return model.Reply{}, ctx.Err()
	}
	reply := says("told: " + last.Content)
	for i, match := range order.FindAllStringSubmatch(last.Content, -1) {
		reply.Message.Content = ""
		reply.Message.Calls = append(reply.Message.Calls, model.Call{ID: fmt.Sprint("c", len(r.Messages), "_", i), Name: match[1], Arguments: match[2]})
	}
	return reply, nil
}

func says(text string) model.Reply {
	return model.Reply{Message: model.Message{Role: model.RoleAssistant, Content: text}}
}

// tools returns deploy, which is outward and needs approval, and echo, which is a read.
func (w *world) tools() tool.Set {
	type args struct{ Target, Text string }
	return tool.Set{Name: "test", Tools: []tool.Tool{{
		Name: "deploy", Effect: tool.Outward,
		Schema: json.RawMessage(`{"type":"object","properties":{"target":{"type":"string"},"text":{"type":"string"}},"required":["target"]}`),
		Plan: tool.WithArgs(func(_ context.Context, _ tool.Call, a args) (tool.Plan, error) {
			return tool.Plan{Summary: "Deploy to " + a.Target, Scope: a.Target}, nil
		}),
		Run: func(ctx context.Context, c tool.Call) (tool.Result, error) {
			w.mu.Lock()
			w.deployed = append(w.deployed, string(c.Args))
			deploy := w.deploy
			w.mu.Unlock()
			if deploy != nil {
				return deploy(ctx)
			}
			return tool.Result{Text: "deployed"}, nil
		},
	}, {
		Name: "echo", Effect: tool.Read, Consent: tool.Auto,
		Schema: json.RawMessage(`{"type":"object","properties":{"text":{"type":"string"}}}`),
		Run: tool.WithArgs(func(_ context.Context, _ tool.Call, a args) (tool.Result, error) {
			return tool.Result{Text: strings.NewReplacer("SECRET", secret, "FILL", strings.Repeat("x", 32<<10-5)).Replace(a.Text)}, nil
		}),
	}}}
}

func hangs(ctx context.Context) (tool.Result, error) {
	<-ctx.Done()
	return tool.Result{}, ctx.Err()
}

func (w *world) deploys() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.deployed)
}

func (w *world) asked() []model.Request {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.requests)
}

func (w *world) lastRequest() string {
	asked := w.asked()
	return fmt.Sprintf("%+v", asked[len(asked)-1].Messages)
}

// say posts as a person, lets everything settle, and returns what the bot posted there since.
func (w *world) say(person string, at channel.Place, text string) string {
	return w.hear(at, func() { w.chat.SayAs(person, at, text) })
}

func (w *world) press(person string, card channeltest.Post, label string) string {
	return w.hear(dm(person), func() { w.chat.PressAs(person, card, label) })
}

func (w *world) hear(at channel.Place, cause func()) string {
	before := len(w.chat.Posts(at))
	cause()
	synctest.Wait()
	return joined(w.chat.Posts(at)[before:])
}

func (w *world) wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (w *world) text(at channel.Place) string { return joined(w.chat.Posts(at)) }

func joined(posts []channeltest.Post) string {
	var texts []string
	for _, p := range posts {
		texts = append(texts, p.Text)
	}
	return strings.Join(texts, "\n---\n")
}

func (w *world) withButton(at channel.Place, label string) []channeltest.Post {
	return slices.DeleteFunc(w.chat.Posts(at), func(p channeltest.Post) bool { return !slices.Contains(p.Buttons, label) })
}

// card returns the one open approval card in the person's direct chat.
func (w *world) card(person string) channeltest.Post {
	w.t.Helper()
	cards := w.withButton(dm(person), "Approve")
	require.Len(w.t, cards, 1, w.text(dm(person)))
	return cards[0]
}

// now returns a post as it reads now.
func (w *world) now(person string, post channeltest.Post) channeltest.Post {
	posts := w.chat.Posts(dm(person))
	return posts[slices.IndexFunc(posts, func(p channeltest.Post) bool { return p.Ref == post.Ref })]
}

func codeOn(card channeltest.Post) string {
	return regexp.MustCompile(`approve ([A-Z2-7]{16})`).FindStringSubmatch(card.Text)[1]
}

func (w *world) proposal(id string) approvals.Proposal {
	p, err := approvals.Get(w.db, id)
	require.NoError(w.t, err)
	return p
}

func (w *world) task(id string) taskboard.Task {
	w.t.Helper()
	t, err := taskboard.Get(w.db, id)
	require.NoError(w.t, err)
	return t
}

func (w *world) run(id string) control.RunReport {
	r, err := control.ReportOnRun(w.db, id)
	require.NoError(w.t, err)
	return r
}

func (w *world) audited(action string) []audit.Entry {
	entries, err := audit.Latest(w.db, "", 100_000)
	require.NoError(w.t, err)
	return slices.DeleteFunc(entries, func(e audit.Entry) bool { return e.Action != action })
}

func (w *world) addPerson(name, account string) {
	storetest.Write(w.t, w.db, func(tx *store.Tx) error {
		all, err := people.All(tx)
		require.NoError(w.t, err)
		return people.Sync(tx, append(all, people.Person{Name: name, Role: people.Member, Accounts: map[string]string{"chat": account}}))
	})
}

// setTable gives the settings a module's table, in place of any that they had.
func setTable[T any](s *instance.Settings, table T) {
	s.Tables = append(instance.Tables{&table}, s.Tables...)
}

func (w *world) delegate(tx *store.Tx, by control.Actor, spec taskboard.Spec) (taskboard.Task, error) {
	submitted, err := w.control.Submit(tx, by, control.Work{Task: spec})
	return submitted.Task, err
}
