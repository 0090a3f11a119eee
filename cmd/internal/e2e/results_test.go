package e2e

import (
	"database/sql"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const hostileClaim = `<script>alert(1)</script> ships`

// startWithResults has ops report an item, register a result and make the claim c1. Claims c2 to c31 are resolved, and c32 is due.
func startWithResults(t *testing.T) *instance {
	in := newInstance(t)
	in.writeFile("agents/ops/agent.toml", `tools = ["results"]`)
	in.start()
	cards := in.workThrough(
		step{"only_new", map[string]any{"items": []map[string]string{
			{"url": "https://news.example/rates", "title": "Rates rise for the third time"}, {"url": "https://wire.example/7", "title": "Rates rise for the third time - Wire"},
		}}, "1 of 2 are new"},
		step{"result_add", map[string]any{"type": "finding", "title": "The disk is full", "reference": "OPS-12"}, "Registered"},
		step{"claim_add", map[string]any{"subject": "Checkout", "statement": hostileClaim, "horizon": "30d", "confidence": 0.7}, "Claim c1 stands"},
	)
	require.Empty(t, cards)
	db, err := sql.Open("sqlite", in.path("countersign.db")+"?_pragma=busy_timeout(30000)")
	require.NoError(t, err)
	defer db.Close()
	for i := range 31 {
		confidence, outcome := []float64{0.2, 0.6, 0.9}[i%3], map[bool]string{true: "true", false: "false"}[i%3 == 2 || i%6 == 1]
		if i == 30 {
			outcome = ""
		}
		_, err := db.ExecContext(t.Context(), `INSERT INTO claims (agent, run, requester, owner, report_to, source, made_at, subject, statement, confidence, due_at, price, check_at, outcome)
			VALUES ('ops', 'r1', '', '', '{}', '', 1, 'Shop', ?, ?, ?, 'null', 0, ?)`, fmt.Sprint("Release ", i, " is on time."), confidence, time.Now().Add(-time.Hour).UnixMilli(), outcome)
		require.NoError(t, err)
	}
	return in
}

func TestResultsOnTheCommandLine(t *testing.T) {
	in := startWithResults(t)
	assert.Regexp(t, `ops\s+r1\s+finding\s+The disk is full\s+OPS-12`, in.cli("results", "list", "--agent", "Ops"))
	assert.Regexp(t, `Results:\s+1 claim, 1 finding`, in.cli("agent", "show", "ops"))
	assert.Contains(t, in.cliError("results", "list", "--agent", "opz"), `did you mean "ops"`)

	// (10 × 0.04 + 5 × 0.16 + 5 × 0.36 + 10 × 0.01) / 30
	score := cliJSON[map[string]any](in, "results", "score", "ops")
	assert.InDelta(t, 3.1/30, score["brier_score"], 1e-12)
	assert.Len(t, score["calibration"], 3)
	assert.Contains(t, in.cli("results", "score", "ops"), " 60%  █████░░░░░  50% of 10")

	assert.Contains(t, in.cliError("results", "claims", "resolve", "c1", "true"), "before it is due")
	assert.Contains(t, in.cliError("results", "claims", "resolve", "c2", "maybe"), "give true, false or void")
	assert.Contains(t, in.cliError("results", "claims", "resolve", "c2", "true", "--as", "carol"), "approver")
	assert.Contains(t, in.cli("results", "claims", "resolve", "c2", "void", "--as", "alice"), "Claim c2 is void.")
	assert.Regexp(t, `Evidence:\s+Decided by alice`, in.cli("results", "claims", "show", "c2"))
	assert.NotContains(t, cliJSON[map[string]any](in, "results", "score", "ops"), "brier_score", "29 are too few")
	assert.Len(t, cliJSON[[]any](in, "results", "claims", "list"), 2)
	assert.Len(t, cliJSON[[]any](in, "results", "claims", "list", "--all"), 32)

	assert.Regexp(t, `1\s.*ops\s+rocketchat:\S+\s+reported\s+Rates rise`, in.cli("results", "items", "list", "--search", "RATES"))
	assert.Contains(t, in.cli("results", "items", "list", "--search", "wire.example"), "copy of 1, reported")
	in.cli("results", "items", "forget", "2")
	assert.Empty(t, cliJSON[[]any](in, "results", "items", "list"), "its original goes with it")
	assert.Contains(t, in.cliError("results", "items", "forget", "1"), "there is no item")
}

func TestResultsOnTheAdminPage(t *testing.T) {
	in := startWithResults(t)
	b := in.signedInTab(startChromium(t))
	require.Equal(t, http.StatusOK, b.open("/agents/ops/results"))
	assert.Contains(t, b.text("#score"), "Brier score: 0.103")
	assert.Equal(t, 3, b.count("#calibration circle"))
	assert.Contains(t, b.text("#claims"), hostileClaim)
	assert.Contains(t, b.text("#results"), "The disk is full")
	assert.Regexp(t, `reported\s+Rates rise`, b.text("#items"))
	b.checkLooks("results")
	inTab(b, chromedp.Click(`[data-key=c32] summary`))
	assert.Contains(t, b.press(`[data-key=c32] [value=false]`), "Claim c32 did not come true.")
	assert.Len(t, in.audited("claim.resolved"), 1)
}
