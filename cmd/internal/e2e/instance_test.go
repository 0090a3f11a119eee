package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/adapters/rocketchat/rocketchattest"
	"countersign/adapters/telegram/telegramtest"
	"countersign/channel"
	"countersign/engine/model/modeltest"
)

// An instance is a home, the servers around it, and its service.
//
// Its approvers are alice and bob, and carol is a member. All three have accounts on both
// messengers. Its agent, ops, may reach the target, and its model starts out as [echo].
type instance struct {
	t    *testing.T
	home string
	env  []string

	model  *modeltest.Server
	tg     *telegramtest.Server
	rc     *rocketchattest.Server
	target *target

	alice, bob, carol *person

	// service is the newest `countersign run`, and processes all runs of the binary.
	service   *process
	processes []*process
}

// A setup is what options can change about a new instance.
type setup struct {
	// tables maps a table of countersign.toml to its lines.
	tables map[string]string
	// agents maps an agent's id to its agent.toml.
	agents map[string]string
}

type option func(*setup)

// withConfig adds lines to a table of countersign.toml, which may be a new one.
func withConfig(table string, lines ...string) option {
	return func(s *setup) { s.tables[table] += strings.Join(lines, "\n") + "\n" }
}

// withAgent adds lines to an agent's agent.toml. The agent may be a new one.
func withAgent(id string, lines ...string) option {
	return func(s *setup) { s.agents[id] += strings.Join(lines, "\n") + "\n" }
}

// withGrace shortens the time for which trouble is retried quietly.
func withGrace(grace string) option { return withConfig("delivery", set("grace", grace)) }

func set(key, value string) string { return fmt.Sprintf("%s = %q", key, value) }

// start returns a running instance with both messengers connected.
func start(t *testing.T, options ...option) *instance {
	t.Helper()
	in := newInstance(t, options...)
	in.start()
	return in
}

// newInstance makes the test parallel, and returns an instance that has never run.
func newInstance(t *testing.T, options ...option) *instance {
	t.Helper()
	t.Parallel()
	in := &instance{
		t: t, home: t.TempDir(), model: modeltest.NewServer(t), target: newTarget(t),
		tg: telegramtest.NewServer(t), rc: rocketchattest.NewServer(t, rocketchattest.WithSubPath("/chat")),
	}
	require.NoError(t, os.Chmod(in.home, 0o700))
	in.model.Respond(echo)
	in.alice = &person{in: in, name: "alice", tg: in.tg.Person(), rcID: in.rc.Account()}
	in.bob, in.carol = in.addPerson("bob", "1002"), in.addPerson("carol", "1003")
	in.env = []string{"COUNTERSIGN_HOME=" + in.home, "MODEL_KEY=" + in.model.Key, "TELEGRAM_TOKEN=" + in.tg.Token}
	in.writeFile("rocketchat.token", in.rc.Token+"\n")
	in.configure(options...)
	t.Cleanup(in.checkAtEnd)
	return in
}

// configure writes the home's settings afresh.
func (in *instance) configure(options ...option) {
	s := setup{tables: map[string]string{}, agents: map[string]string{}}
	for _, apply := range append([]option{
		withConfig("admin", set("listen", anyPort)),
		withConfig("model", set("base_url", in.model.URL), set("api_key", "env:MODEL_KEY"), set("name", modeltest.Model)),
		withConfig("channels.telegram", set("api_url", in.tg.URL), set("token", "env:TELEGRAM_TOKEN")),
		withConfig("channels.rocketchat", set("url", in.rc.URL), set("user_id", in.rc.UserID), set("token", "file:rocketchat.token")),
		in.alice.listedAs("approver"), in.bob.listedAs("approver"), in.carol.listedAs("member"),
		withAgent("ops", fmt.Sprintf("allow_hosts = [%q]", in.target.host())),
	}, options...) {
		apply(&s)
	}
	text := "default_agent = \"ops\"\n"
	for _, table := range sortedKeys(s.tables) {
		text += "\n[" + table + "]\n" + s.tables[table]
	}
	in.writeFile("countersign.toml", text)
	for id, settings := range s.agents {
		in.writeFile("agents/"+id+"/agent.toml", settings)
	}
}

// checkAtEnd holds every test to what must always be true.
func (in *instance) checkAtEnd() {
	for _, p := range in.processes {
		in.assertNoCredential(fmt.Sprint("the output of ", p.cmd.Args[1:]), p.stdout.String()+p.stderr.String())
		assert.NotContains(in.t, p.stderr.String(), "panic")
	}
	for _, r := range in.model.Requests() {
		in.assertNoCredential("a request to the model", string(r.Body))
	}
}

func (in *instance) assertNoCredential(where, text string) {
	in.t.Helper()
	for name, secret := range map[string]string{"model": in.model.Key, "Telegram": in.tg.Token, "Rocket.Chat": in.rc.Token} {
		assert.False(in.t, strings.Contains(text, secret), "the %s credential is in %s", name, where)
	}
}

func (in *instance) path(name string) string { return filepath.Join(in.home, name) }

func (in *instance) writeFile(name, text string) {
	in.t.Helper()
	require.NoError(in.t, os.MkdirAll(filepath.Dir(in.path(name)), 0o700))
	require.NoError(in.t, os.WriteFile(in.path(name), []byte(text), 0o600))
}

func (in *instance) readFile(name string) string {
	in.t.Helper()
	data, err := os.ReadFile(in.path(name))
	require.NoError(in.t, err)
	return string(data)
}

func (in *instance) launch(args ...string) *process {
	in.t.Helper()
	p := launch(in.t, in.env, args...)
	in.processes = append(in.processes, p)
	return p
}

// boot starts the service, and waits for no messenger.
func (in *instance) boot() {
	in.t.Helper()
	in.service = in.launch("run", "--log-level", "debug").logOnFailure()
	in.service.waitForText(&in.service.stderr, "msg=started")
}

// start starts the service, and waits until it hears both messengers.
func (in *instance) start() {
	in.t.Helper()
	in.boot()
	waitFor(in.t, "both messengers to connect", func() bool { return in.tg.Polling() && in.rc.Listening() })
	// It is ok once it has caught up, after which messages arrive live.
	in.waitForChannel("rocketchat", channel.OK)
}

// kill is kill -9.
func (in *instance) kill() { in.service.kill() }

// stop sends SIGTERM, and expects a clean end.
func (in *instance) stop() {
	in.t.Helper()
	require.Zero(in.t, in.service.signal(syscall.SIGTERM), "exit code after SIGTERM")
}

// crash is kill -9 and a new start.
func (in *instance) crash() {
	in.t.Helper()
	in.kill()
	in.start()
}
