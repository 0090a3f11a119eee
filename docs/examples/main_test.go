package main

import (
	"bytes"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	"countersign/channel/channeltest"
	"countersign/engine/model/modeltest"

	"example.com/custom/zulip/zuliptest"
)

const token = "the-token-of-the-status-page"

// TestMain lets the tests start this very binary as the custom program.
func TestMain(m *testing.M) {
	if os.Getenv("BE_THE_PROGRAM") != "" {
		main()
	}
	m.Run()
}

func TestTheToolGetsACardAuditRowsAndScrubbing(t *testing.T) {
	w := start(t, func(reply http.ResponseWriter, r *http.Request) {
		fmt.Fprint(reply, "Posted with "+strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
	})

	card := w.waitForPost("Set the status page")
	assert.Contains(t, card.Text, "Logins work again.")
	assert.Equal(t, []string{"Approve", "Reject", "Always allow", "Allow 1 hour", "Details"}, card.Buttons)
	assert.Empty(t, w.updates, "before the approval")

	w.chat.Press(card, "Approve")
	w.waitForPost("Posted with [secret]")
	require.Len(t, w.updates, 1)
	assert.JSONEq(t, `{"state":"resolved","text":"Logins work again."}`, <-w.updates)
	assert.Subset(t, w.audited(), []string{
		"proposal.staged p1", "proposal.approved p1", "proposal.running p1", "secret.used status_page", "proposal.done p1",
	})
	assert.NotContains(t, w.everythingSeen(), token)
}

func TestARejectedUpdateIsNotSent(t *testing.T) {
	w := start(t, func(http.ResponseWriter, *http.Request) {})
	w.chat.Press(w.waitForPost("Set the status page"), "Reject")
	w.waitForPost("It did not run")
	assert.Empty(t, w.updates)
	assert.NotContains(t, w.audited(), "secret.used status_page")
}

func TestAnUpdateWithoutAnAnswerIsUnknown(t *testing.T) {
	w := start(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	w.chat.Press(w.waitForPost("Set the status page"), "Approve")
	w.waitForPost("I was told")
	assert.Len(t, w.updates, 1)
	assert.Contains(t, w.audited(), "proposal.unknown p1")
}

// A world is the running program and the servers around it.
type world struct {
	t     *testing.T
	env   []string
	chat  *zuliptest.Server
	model *modeltest.Server
	// updates holds the bodies that the status page has received.
	updates chan string
	// stop ends the service and returns its log.
	stop func() string
}

// start returns a world in which alice has just asked for an update of the status page.
func start(t *testing.T, statusPage http.HandlerFunc) *world {
	t.Parallel()
	w := &world{t: t, chat: zuliptest.NewServer(t), model: modeltest.NewServer(t), updates: make(chan string, 10)}
	page := httptest.NewTLSServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a request that is cut short counts too
		w.updates <- string(body)
		statusPage(reply, r)
	}))
	t.Cleanup(page.Close)
	w.model.Respond(func(r modeltest.Request) modeltest.Response {
		switch last := r.Last(); {
		case strings.Contains(last.Content, "[Countersign]"):
			return modeltest.Say("I was told: " + last.Content)
		case last.CallID != "":
			return modeltest.Say("I am waiting.")
		}
		return modeltest.CallTool("status_post", `{"state":"resolved","text":"Logins work again."}`)
	})

	home := t.TempDir()
	require.NoError(t, os.Chmod(home, 0o700))
	require.NoError(t, os.MkdirAll(filepath.Join(home, "agents", "ops"), 0o700))
	for name, text := range map[string]string{
		"countersign.toml":      fmt.Sprintf(settings, w.model.URL, w.model.Key, modeltest.Model, w.chat.URL, zuliptest.Email, zuliptest.Key, w.chat.Account()),
		"agents/ops/agent.toml": `tools = ["status"]`,
		// All httptest servers have the same certificate.
		"test.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: page.Certificate().Raw})),
	} {
		require.NoError(t, os.WriteFile(filepath.Join(home, name), []byte(text), 0o600))
	}
	w.env = []string{
		"BE_THE_PROGRAM=1", "GORACE=atexit_sleep_ms=0", "COUNTERSIGN_HOME=" + home, "COUNTERSIGN_SECRET_BACKEND=file",
		"STATUS_PAGE_URL=" + page.URL, "SSL_CERT_FILE=" + filepath.Join(home, "test.pem"),
	}
	w.run(token, "secret", "set", "status_page", "--agent", "ops", "--host", page.Listener.Addr().String())
	w.serve()
	w.chat.Say(channel.Place{}, "Tell our customers that the outage is over.")
	return w
}

const settings = `default_agent = "ops"
admin = { listen = "127.0.0.1:0" }
model = { base_url = %q, api_key = %q, name = %q }
channels.zulip = { url = %q, email = %q, key = %q, poll = "50ms" }
people.alice = { role = "approver", zulip = %q }
`

func (w *world) command(args ...string) *exec.Cmd {
	self, err := os.Executable()
	require.NoError(w.t, err)
	cmd := exec.Command(self, args...)
	cmd.Env = w.env
	return cmd
}

func (w *world) run(input string, args ...string) string {
	var log bytes.Buffer
	cmd := w.command(args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &log
	out, err := cmd.Output()
	require.NoError(w.t, err, "%v: %s", args, &log)
	return string(out)
}

func (w *world) serve() {
	var log bytes.Buffer
	cmd := w.command("run", "--log-level", "debug")
	cmd.Stdout, cmd.Stderr = &log, &log
	require.NoError(w.t, cmd.Start())
	w.stop = func() string {
		_, _ = cmd.Process.Kill(), cmd.Wait() // it may have been stopped before
		return log.String()
	}
	w.t.Cleanup(func() {
		if log := w.stop(); w.t.Failed() {
			w.t.Logf("%s\n%+v", log, w.chat.Posts(channel.Place{}))
		}
	})
	w.waitFor("the first poll", w.chat.Polled)
}

func (w *world) waitFor(what string, holds func() bool) {
	w.t.Helper()
	require.Eventually(w.t, holds, 2*time.Minute, 25*time.Millisecond, "waiting for %s", what)
}

func (w *world) waitForPost(text string) (found channeltest.Post) {
	w.t.Helper()
	w.waitFor(text, func() bool {
		return slices.ContainsFunc(w.chat.Posts(channel.Place{}), func(p channeltest.Post) bool {
			found = p
			return strings.Contains(p.Text, text)
		})
	})
	return found
}

// audited returns the action and the subject of each row.
func (w *world) audited() (rows []string) {
	for line := range strings.Lines(w.run("", "audit", "export")) {
		var row struct{ Action, Subject string }
		require.NoError(w.t, json.Unmarshal([]byte(line), &row))
		rows = append(rows, row.Action+" "+row.Subject)
	}
	return rows
}

// everythingSeen stops the service, and returns its log, the audit, the chat and what the model was sent.
func (w *world) everythingSeen() string {
	seen := w.stop() + w.run("", "audit", "export") + fmt.Sprint(w.chat.Posts(channel.Place{}))
	for _, r := range w.model.Requests() {
		seen += string(r.Body)
	}
	return seen
}
