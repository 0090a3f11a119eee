package admin_test

import (
	"context"
	"errors"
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
	"countersign/engine/module"
	"countersign/engine/modules/agents"
	"countersign/engine/modules/files"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/scrub"
	"countersign/store/vault"
	"countersign/taskboard"
)

// millionRows adds a row for every 30 seconds up to now. Half of them have one action, and
// the actor "system" never has that one, which is the worst case for two filters.
const millionRows = `WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000000)
	INSERT INTO audit SELECT NULL, ?1 - (1000000 - i) * 30000, iif(i % 4 = 1, 'system', 'agent:a' || (i % 20)), 'telegram', 'run:r' || (i / 10),
		iif(i % 2, 'action.' || (i % 80), 'call.done'), iif(i % 10, 'r' || (i / 10), 't1'),
		json_object('tool', 'http_request', 'summary', 'POST https://deploy.example.com/releases/' || i), printf('%064d', i), printf('%064d', i + 1) FROM n`

const (
	numbers      = `WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?2) `
	manyRuns     = numbers + `INSERT INTO runs (conversation, agent, task, occasion, parent, root, state, started_at, ended_at) SELECT i, 'ops', '', 'a chat', '', '', 'done', ?1, ?1 FROM n`
	manyMessages = numbers + `INSERT INTO agent_messages SELECT i, ?1, 'ops', 'research', 't1', 'Is release ' || i || ' ready?' FROM n`
)

// crowdedHome returns a home with a million audit rows, and more than a page of every other list.
func crowdedHome(b *testing.B) *app.App {
	home, plugins := config.Home(b.TempDir()), config.Plugins{Modules: module.Set{files.Module{}, agents.Module{}}}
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
		return errors.Join(tx.Exec(manyRuns, tx.Now, 100_000), tx.Exec(manyMessages, tx.Now, 10_000))
	}))
	require.NoError(b, a.Vault.Set(b.Context(), by.Audit, "deploy", "made-up-for-the-benchmark", nil))
	return a
}

// BenchmarkRecord sums up an agent that made 100,000 runs of three calls each in 90 days.
func BenchmarkRecord(b *testing.B) {
	const runs = 100_000
	a := crowdedHome(b)
	require.NoError(b, a.DB.Write(b.Context(), func(tx *store.Tx) error {
		return errors.Join(
			tx.Exec(`UPDATE runs SET started_at = started_at - (?1 - number) * ?2`, runs, (90*24*time.Hour/runs).Milliseconds()),
			tx.Exec(`INSERT OR IGNORE INTO conversations (id, agent, person, channel, chat, direct, thread, scope, session, closed)
				SELECT conversation, agent, 'alice', 'telegram', '1', 1, '', '', '', 1 FROM runs`),
			tx.Exec(`INSERT INTO calls SELECT number, value, 'file_read', 'Read a note', 'done', '', value = 2 AND number % 2 FROM runs, json_each('[0, 1, 2]')`))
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
	server := httptest.NewServer((&admin.Server{Host: a.Host}).Handler())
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
		{"now", "/"}, {"proposal", "/proposals/p1"}, {"tasks", "/tasks"}, {"task", "/tasks/t1"}, {"agents", "/agents"},
		{"runs", "/runs"}, {"run", "/runs/r1"}, {"conversations", "/conversations"}, {"search", "/conversations?search=release"},
		{"secrets", "/secrets"}, {"metrics", "/metrics"},
		{"audit", "/audit"}, {"audit-deep", "/audit?before=100"}, {"audit-day", "/audit?until=" + longAgo},
		{"audit-actor", "/audit?actor=system&before=1000"}, {"audit-action", "/audit?action=call.done"}, {"audit-subject", "/audit?subject=t1"},
		{"audit-two-unmatched", "/audit?actor=system&action=call.done"},
		{"audit-all-unmatched", "/audit?actor=system&action=call.done&subject=t1&until=" + longAgo},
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
