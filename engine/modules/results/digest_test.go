package results_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/agent"
	"countersign/engine/instance"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/model"
	"countersign/engine/module"
	"countersign/engine/modules/markets"
	"countersign/engine/modules/markets/markettest"
	"countersign/engine/modules/results"
	"countersign/engine/modules/tasks"
	"countersign/engine/modules/web"
	"countersign/store/audit"
)

var (
	feedLine = regexp.MustCompile(`(?m)^(https?://\S+) (.+)$`)
	newLine  = regexp.MustCompile(`(?m)^\d+\. (.+) http\S+$`)
)

// writesDigest reads the feed, reports what is new in it, and tries the same claim every day.
func writesDigest(feed string) Script {
	return func(_ context.Context, r model.Request) (model.Reply, error) {
		reply := Says("")
		call := func(name string, args map[string]any) {
			data, _ := json.Marshal(args) // maps of texts cannot fail
			reply.Message.Calls = append(reply.Message.Calls, model.Call{ID: fmt.Sprint(name, len(r.Messages)), Name: name, Arguments: string(data)})
		}
		switch last := r.Messages[len(r.Messages)-1]; {
		case last.Role == model.RoleUser:
			call("market_quote", map[string]any{"symbols": []string{"ACME"}})
			call("web_fetch", map[string]any{"url": feed})
		case strings.HasPrefix(last.CallID, "web_fetch"):
			var items []map[string]string
			for _, line := range feedLine.FindAllStringSubmatch(last.Content, -1) {
				items = append(items, map[string]string{"url": line[1], "title": line[2]})
			}
			call("claim_add", map[string]any{"subject": "Acme", "statement": "It ends the week up.", "horizon": "2027-11-26", "confidence": 0.8, "symbol": "ACME", "above": 100})
			call("only_new", map[string]any{"items": items})
		default:
			for _, line := range newLine.FindAllStringSubmatch(last.Content, -1) {
				reply.Message.Content += "- " + line[1] + "\n"
			}
		}
		return reply, nil
	}
}

// Thursday, 25 November 2027, is Thanksgiving Day, and the NYSE closes early on the Friday.
func TestADigestOverThreeDays(t *testing.T) {
	var stories atomic.Value
	feed := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain")
		w.Header().Set("Last-Modified", "Wed, 24 Nov 2027 14:00:00 GMT")
		fmt.Fprintln(w, stories.Load())
	}))
	defer feed.Close()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2027, 11, 24, 12, 0, 0, 0, time.UTC)))
		w, market := NewWorld(t, module.Set{tasks.Module{}, web.Module{}, markets.Module{}, results.Module{}}), new(markettest.Server)
		market.Set("ACME", markettest.Stock{Closes: map[string]string{"2027-11-23": "98", "2027-11-24": "99", "2027-11-26": "101.25"}})
		w.ChangeSettings(func(s *instance.Settings) { SetTable(s, market.Config("twelvedata")) })
		w.ConfigureOps(func(a *agent.Agent) {
			a.Tools, a.AllowHosts = []string{"web", "markets", "results"}, []string{feed.Listener.Addr().String()}
		})
		w.SetScript(writesDigest(feed.URL))
		w.Start(filepath.Join(w.Dir, "countersign.db"))
		defer func() { w.Stop() }()
		w.WatchTaskFiles("digest", TaskFile("Sum up "+feed.URL, "title: Digest", "schedule: 0 10 * * *", "timezone: America/New_York",
			"only_when_open: NYSE", "max_data_age: 1d", "report_to: chat:room"))
		day := func(news ...string) string {
			stories.Store(strings.Join(news, "\n"))
			w.Crash(0)
			w.ForgetRequests()
			return w.Hear(Room, func() { w.Wait(Day) })
		}

		wednesday := day("https://a.example/rates The bank raises its rates again", "https://a.example/plant Acme opens a new plant")
		assert.Contains(t, wednesday, "The bank raises its rates again")
		assert.Contains(t, wednesday, "Acme opens a new plant")
		assert.NotContains(t, wednesday, "⚠️")

		assert.Empty(t, day("https://a.example/parade The parade draws a record crowd"))
		assert.Empty(t, w.Requests(), "a holiday costs no model call")
		require.Len(t, w.Audited("task.skipped"), 1)
		assert.Contains(t, w.Subtasks("digest")[1].Result, "NYSE is closed (Thanksgiving Day)")

		friday := day("http://www.a.example/plant/?utm_source=feed Acme's plant, in pictures", "https://b.example/7 Bank Raises Its Rates Again - The Wire",
			"https://a.example/parade The parade draws a record crowd")
		assert.Contains(t, friday, "The parade draws a record crowd")
		assert.NotRegexp(t, `(?i)rates|plant`, friday)
		assert.Contains(t, friday, "⚠️ Stale data (the limit is 1d): "+feed.URL+" is 2d 1h old.")
		assert.Contains(t, friday, "Claim c1 came true · ops gave it 80%\nACME closed at 101.25 USD on 2027-11-26, says Twelve Data.")

		assert.Contains(t, inRoom(w, "/results"), "1 hit, 0 missed, 0 void, 0 open")
		assert.Zero(t, w.CountRows("proposals"), "no card was needed")
		_, err := audit.Verify(w.DB)
		require.NoError(t, err)
	})
}
