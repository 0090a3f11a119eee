package admin_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"countersign/channel/relay"
	"countersign/cmd/internal/admin"
	"countersign/cmd/internal/app"
	"countersign/cmd/internal/config"
	"countersign/engine/control"
	"countersign/engine/jobs"
	"countersign/engine/module"
	"countersign/engine/modules/agents"
	"countersign/engine/modules/files"
	"countersign/engine/modules/memory"
	"countersign/engine/modules/shell"
	"countersign/engine/modules/skills"
	"countersign/engine/modules/tasks"
	"countersign/engine/modules/web"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/health"
	"countersign/store/scrub"
	"countersign/store/vault"
	"countersign/taskboard"
)

// millionRows adds a row for every 30 seconds up to now. Half of them have one action, and
// the actor "system" never has that one, which is the worst case for two filters.
const millionRows = `WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000000)
	INSERT INTO audit SELECT NULL, ?1 - (1000000 - i) * 30000, iif(i % 4 = 1, 'system', 'agent:a' || (i % 20)), 'telegram', 'run:r' || (i / 10),
		iif(i % 2, iif(i % 10 = 9, 'run.done', 'action.' || (i % 80)), 'call.done'), iif(i % 10, 'r' || (i / 10), 't1'),
		json_object('tool', 'http_request', 'summary', 'POST https://deploy.example.com/releases/' || i), printf('%064d', i), printf('%064d', i + 1) FROM n`

const numbers = `WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?2) `

// manyRows take the present (?1) and their count (?2). The runs cover the same time as the audit, with one for each
// ten of its rows. Each has a message, three calls and an answer, and every fifth has a card.
var manyRows = []struct {
	count     int
	statement string
}{
	{100_000, `INSERT INTO conversations (id, agent, person, channel, chat, direct, thread, scope, session, closed, active_at)
		SELECT i, 'ops', 'alice', 'telegram', '1', 1, '', '', '', 1, ?1 FROM n`},
	{100_000, `INSERT INTO runs (conversation, agent, task, occasion, parent, root, state, cost_nano, started_at, ended_at)
		SELECT i, 'ops', '', 'Is release ' || i || ' healthy?', '', '', 'done', 4000000, ?1 - (?2 - i) * 300000, ?1 - (?2 - i) * 300000 FROM n`},
	{100_000, `INSERT INTO messages (conversation, run, role, body, created_at) SELECT i, i, value, json_object('role', value, 'content',
		iif(value = 'user', 'Is release ' || i || ' healthy?', 'The checkout of build' || i || ' answers in 80 ms, and no errors were logged in the last hour.')),
		?1 - (?2 - i) * 300000 FROM n, json_each('["user", "assistant"]')`},
	{100_000, `INSERT INTO calls (run, position, tool, summary, state, proposal, acts, changes)
		SELECT i, value, 'file_edit', 'Edit notes.md', 'done', '', value = 2 AND i % 2, value = 2 AND i % 2 FROM n, json_each('[0, 1, 2]') WHERE ?1`},
	{20_000, `INSERT INTO proposals (agent, tool, args, precondition, digest, summary, diff, scope, why, need, grantable, requester, task, occasion, run, state,
		created_at, expires_at, lifetime_ms, facts, approvers, taint, escalate_at, firm, remind_at, decided_at)
		SELECT 'ops', 'http_request', json_object('method', 'GET', 'url', 'https://grafana.example.com/' || i), '', i, 'GET https://grafana.example.com/' || i,
		'', '', 'it is outward', 1, 0, 'alice', '', '', 'r' || (5 * i), 'done', ?1 - (?2 - i) * 1500000, ?1, 1,
		'{"method":"GET","host":"grafana.example.com:443"}', 'null', '', 0, 0, 0, ?1 - (?2 - i) * 1500000 FROM n`},
	{20_000, `INSERT INTO votes SELECT id, 'alice', 'telegram', 1, '' FROM proposals WHERE state = 'done' AND ?1 AND ?2`},
	{20_000, `INSERT INTO taint_marks (kind, agent, name, source, at) SELECT 'conversation', '', i, 'a web page', ?1 FROM n`},
	{10_000, `INSERT INTO agent_messages SELECT i, ?1, 'ops', 'research', 't1', 'Is release ' || i || ' ready?' FROM n`},
	{1000, `INSERT INTO memories (agent, key, text, updated_by, updated_at) SELECT 'ops', 'release-' || i, 'Release ' || i || ' went well.', 'agent:ops', ?1 FROM n`},
}

// crowdedHome returns a home with a million audit rows, and more than a page of every other list.
func crowdedHome(b *testing.B) *app.App {
	home, plugins := config.Home(b.TempDir()), config.Plugins{Modules: module.Set{
		files.Module{}, web.Module{}, tasks.Module{}, memory.Module{}, skills.Module{}, shell.Module{}, agents.Module{},
	}}
	require.NoError(b, config.WriteStarterAgent(home))
	require.NoError(b, os.WriteFile(home.ConfigFile(), []byte("[model]\nname = 'm'\n[people.alice]\nrole = 'approver'\n"), 0o600))
	c, err := config.Load(home, plugins)
	require.NoError(b, err)
	a, err := app.Open(b.Context(), vault.Options{Home: string(home), Backend: vault.File}, scrub.New(), plugins.Modules)
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, a.Close()) })
	a.Use(c)
	by := control.Actor{Audit: audit.Person("", "cli", "cli")}
	require.NoError(b, a.DB.Write(b.Context(), func(tx *store.Tx) error {
		require.NoError(b, tx.Exec(millionRows, tx.Now))
		require.NoError(b, a.SyncPeople(tx))
		names, err := a.Control.Names(tx)
		require.NoError(b, err)
		ops, err := names.Assignees("ops")
		require.NoError(b, err)
		for range 200 {
			_, err := a.Control.Submit(tx, by, control.Work{Task: taskboard.Spec{Text: "Check the release", Assignees: ops, ReportTo: relay.Address{Person: "alice"}}})
			require.NoError(b, err)
		}
		for range 50 {
			_, err := a.Control.Ask(tx, by.Audit, "a script", "Deploy build 812?", 0)
			require.NoError(b, err)
		}
		for _, rows := range manyRows {
			require.NoError(b, tx.Exec(numbers+rows.statement, tx.Now, rows.count))
		}
		return nil
	}))
	require.NoError(b, a.Vault.Set(b.Context(), by.Audit, "deploy", "made-up-for-the-benchmark", nil))
	return a
}

// BenchmarkRecord sums up an agent that made 100,000 runs of three calls each in 90 days.
func BenchmarkRecord(b *testing.B) {
	const runs = 100_000
	a := crowdedHome(b)
	require.NoError(b, a.DB.Write(b.Context(), func(tx *store.Tx) error {
		return tx.Exec(`UPDATE runs SET started_at = ?3 - (?1 - number) * ?2`, runs, (90 * 24 * time.Hour / runs).Milliseconds(), tx.Now)
	}))
	for _, days := range []int{7, 90} {
		b.Run(fmt.Sprint(days, "-days"), func(b *testing.B) {
			for b.Loop() {
				report, err := agents.ReportOn(a.Host, "ops", days)
				require.NoError(b, err)
				require.InEpsilon(b, 3*runs*days/90, report.Record.Calls, 0.01)
			}
		})
	}
}

// BenchmarkPages fails if a page's 95th percentile is over 50 ms.
func BenchmarkPages(b *testing.B) {
	a := crowdedHome(b)
	began := time.Now()
	require.NoError(b, jobs.Index(b.Context(), a.DB, a.Settings().Zone))
	b.Logf("indexing all jobs took %s", time.Since(began).Round(time.Second))
	for search, want := range map[string]int{"checkout errors": 51, "build47110": 1} {
		found, err := jobs.List(a.DB, jobs.Filter{Search: search}, 0, 51)
		require.NoError(b, err)
		require.Len(b, found, want, "the searches below have something to find")
	}
	doctor := func(context.Context) []health.Result { return audit.Checks(a.DB) }
	server := httptest.NewServer((&admin.Server{Host: a.Host, Doctor: doctor}).Handler(b.Context()))
	defer server.Close()
	jar, err := cookiejar.New(nil)
	require.NoError(b, err)
	client := &http.Client{Jar: jar}
	get := func(ctx context.Context, b *testing.B, address string) (reached string) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
		require.NoError(b, err)
		response, err := client.Do(request)
		require.NoError(b, err)
		defer response.Body.Close()
		_, err = io.Copy(io.Discard, response.Body)
		require.NoError(b, err)
		require.Equal(b, http.StatusOK, response.StatusCode)
		return response.Request.URL.String()
	}
	var link string
	require.NoError(b, a.DB.Write(b.Context(), func(tx *store.Tx) (err error) {
		link, err = admin.NewLink(tx, audit.System("benchmark"), server.URL, "alice")
		return err
	}))
	root := strings.TrimSuffix(get(b.Context(), b, link), "/")

	longAgo := time.Now().AddDate(0, 0, -300).Format(time.DateOnly)
	for _, page := range [][2]string{
		{"now", "/"}, {"proposal", "/proposals/p1"}, {"tasks", "/tasks"}, {"task", "/tasks/t2"}, {"run", "/runs/r5"},
		{"agents", "/agents"}, {"agent", "/agents/ops"}, {"marks", "/agents/ops/marks"}, {"memory", "/agents/ops/memory"},
		{"memory-search", "/agents/ops/memory?search=release"}, {"skills", "/agents/ops/skills"}, {"scripts", "/agents/ops/scripts"}, {"files", "/agents/ops/files"},
		{"history", "/history"}, {"history-today", "/history?agent=ops&day=today"}, {"history-long-ago", "/history?agent=ops&person=alice&day=" + longAgo},
		{"history-agent", "/history?agent=ops"}, {"history-common-words", "/history?agent=ops&person=alice&search=checkout+errors+logged"}, {"history-rare-word", "/history?search=build47110"},
		{"history-unmatched", "/history?agent=ops&person=alice&search=checkout+walrus"},
		{"job", "/jobs/r5"}, {"job-of-100000-rows", "/jobs/t1"},
		{"between-agents", "/history/between-agents"}, {"between-agents-search", "/history/between-agents?search=release"},
		{"audit", "/history/audit"}, {"audit-deep", "/history/audit?before=100"}, {"audit-day", "/history/audit?until=" + longAgo},
		{"audit-actor", "/history/audit?actor=system&before=1000"}, {"audit-action", "/history/audit?action=call.done"},
		{"audit-subject", "/history/audit?subject=t1"}, {"audit-job", "/history/audit?job=t1"},
		{"audit-two-unmatched", "/history/audit?actor=system&action=call.done"},
		{"audit-all-unmatched", "/history/audit?actor=system&action=call.done&subject=t1&until=" + longAgo},
		{"system", "/system"}, {"secrets", "/system/secrets"}, {"guard", "/system/guard"}, {"metrics", "/metrics"}, {"doctor", "/system/doctor"},
	} {
		b.Run(page[0], func(b *testing.B) {
			var took []time.Duration
			for b.Loop() {
				began := time.Now()
				get(b.Context(), b, root+page[1])
				took = append(took, time.Since(began))
			}
			slices.Sort(took)
			slow := took[len(took)*95/100]
			b.ReportMetric(took[len(took)/2].Seconds()*1000, "median-ms")
			b.ReportMetric(slow.Seconds()*1000, "p95-ms")
			require.Less(b, slow, 50*time.Millisecond)
		})
	}
}
