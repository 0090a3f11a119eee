package e2e

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel/channeltest"
)

// livePatience is how long a real model may take over one turn, unless the environment says.
const livePatience = "10m"

// TestLive skips without a server, in CI too: it judges a model as much as the program.
func TestLive(t *testing.T) {
	url, name := os.Getenv("COUNTERSIGN_LIVE_URL"), os.Getenv("COUNTERSIGN_LIVE_MODEL")
	if url == "" && name == "" {
		t.Skip("no model was asked: set COUNTERSIGN_LIVE_URL and COUNTERSIGN_LIVE_MODEL, as docs/guide/models.md describes")
	}
	require.True(t, url != "" && name != "", "set both COUNTERSIGN_LIVE_URL and COUNTERSIGN_LIVE_MODEL")
	limit, err := time.ParseDuration(cmp.Or(os.Getenv("COUNTERSIGN_LIVE_TIMEOUT"), livePatience))
	require.NoError(t, err, "COUNTERSIGN_LIVE_TIMEOUT")

	lines := []string{
		set("base_url", url), set("name", name), set("timeout", limit.String()), "free = true", os.Getenv("COUNTERSIGN_LIVE_SETTINGS"),
	}
	if os.Getenv("COUNTERSIGN_LIVE_KEY") != "" {
		lines = append(lines, set("api_key", "env:COUNTERSIGN_LIVE_KEY"))
	}
	in := newInstance(t, func(s *setup) { s.tables["model"] = strings.Join(lines, "\n") + "\n" })
	for _, name := range []string{"COUNTERSIGN_LIVE_KEY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR"} {
		in.env = append(in.env, name+"="+os.Getenv(name))
	}
	in.doMainJob(limit)
}

// The job must stay one that a model can pass, also where no real one is at hand.
func TestTheLiveJobPassesWithAScriptedModel(t *testing.T) {
	in := newInstance(t)
	in.scriptRelease(release)
	in.doMainJob(patience)
}

// doMainJob assumes nothing of the model's wording, and allows it limit for each of its two turns.
func (in *instance) doMainJob(limit time.Duration) {
	t := in.t
	in.start()
	room, approver := in.carol.inRocketchat(in.rc.Room()), in.bob.telegram()
	defer func() {
		for _, r := range slices.Backward(cliJSON[[]receipt](in, "runs", "list")) {
			t.Log("\n" + in.cli("runs", "show", r.ID))
		}
		t.Logf("the room: %q\nthe approver's chat: %q\nthe target: %q", texts(room.posts()), texts(approver.posts()), in.target.calls())
	}()

	room.say(fmt.Sprintf("!delegate ops Send an HTTP %s request to %s with the body %s and tell me what the server answers.",
		release.Method, in.target.URL+release.Path, release.Body))
	in.waitForRun("r1", limit)
	require.Len(t, approver.cards(), 1, "the model must stage one call")
	card := approver.cards()[0]
	require.Contains(t, card.Text, release.Method+" "+in.target.URL+release.Path)
	require.Empty(t, in.target.calls(), "calls before the approval")
	staged, before := in.proposal("p1"), len(room.posts())

	approver.press(card, "Approve")
	in.waitForRun("r2", limit)

	calls := in.target.calls()
	require.Len(t, calls, 1, "calls after the approval")
	assert.Equal(t, []string{release.Method, release.Path}, []string{calls[0].Method, calls[0].Path})
	assert.Equal(t, release.Body, calls[0].Body, "the model must send the body that was asked for")
	done := in.proposal("p1")
	assert.Equal(t, []string{"done", staged.Digest}, []string{done.State, done.Digest})
	assert.Contains(t, approver.reread(card).Text, "Approved and done")
	assert.Empty(t, approver.cards(), "the model must not ask for the call again")
	// Only the target's answer has this word, and any paraphrase of it would.
	assert.True(t, slices.ContainsFunc(room.posts()[before:], func(p channeltest.Post) bool {
		return strings.Contains(strings.ToLower(p.Text), " live")
	}), "the model must pass on the answer %q", targetAnswer)
	assert.Equal(t, "done", in.task("t1").Status)
	assert.Contains(t, in.cli("audit", "verify"), "The audit is intact")
}

// waitForRun returns once the run has ended well and what it said has been delivered.
func (in *instance) waitForRun(id string, limit time.Duration) {
	in.t.Helper()
	for began := time.Now(); ; time.Sleep(pollEvery + min(time.Since(began)/4, 3*time.Second)) {
		ended := slices.DeleteFunc(cliJSON[[]auditRow](in, "audit", "list", "--limit", "0"), func(r auditRow) bool {
			return r.Subject != id || !slices.Contains([]string{"run.done", "run.failed", "run.limited", "run.stopped"}, r.Action)
		})
		if len(ended) > 0 {
			in.t.Logf("%s took %s", id, time.Since(began).Round(time.Second))
			require.Equal(in.t, "run.done", ended[0].Action)
			in.settle()
			return
		}
		require.Less(in.t, time.Since(began), limit, "waiting for the run %s to end", id)
	}
}
