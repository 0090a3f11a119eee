package e2e

import (
	"encoding/base64"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	"countersign/channel/channeltest"
)

func needAlertmanager(t *testing.T) string {
	return peerProgram(t, "prometheus-alertmanager", "alertmanager")
}

// raise tells Alertmanager of the alert, as Prometheus would. It is resolved if it has ended.
func (p *peer) raise(began, ends time.Time) {
	p.post("/api/v2/alerts", []any{map[string]any{
		"labels": map[string]string{"alertname": "DBErrors", "service": "db"}, "annotations": map[string]string{"summary": "12% of queries fail"},
		"startsAt": began, "endsAt": ends,
	}})
}

// opsThread returns the thread of the one message that stands in #ops itself.
func (in *instance) opsThread() (opening channeltest.Post, thread chat) {
	in.t.Helper()
	room := in.rc.Room()
	opening = in.carol.inRocketchat(room).waitForText(" is on it.")
	return opening, in.carol.inRocketchat(channel.Place{Chat: room.Chat, Thread: opening.Ref.ID})
}

// fixWithOneTap approves the one card, and checks that the incident cost no more than that.
func (in *instance) fixWithOneTap(restarted func() []string, about string) (thread chat) {
	t, phone := in.t, in.alice.telegram()
	_, thread = in.opsThread()
	card := phone.waitForCard()
	assert.Regexp(t, `^🔐 Restart a service: db · p1\n+For `+about+`.*\(t1\)\nops says, unchecked: `+theReason, card.Text)
	require.Empty(t, restarted())

	phone.press(card, "Approve")
	thread.waitForText(theReport)
	in.waitForTask("t1", "done")
	assert.Equal(t, []string{"db"}, restarted())
	assert.Len(t, in.audited("proposal.staged"), 1, "cards")
	return thread
}

func (in *instance) assertQuietIncident(thread chat) {
	in.settle()
	room, phone := in.carol.inRocketchat(in.rc.Room()).posts(), in.alice.telegram().posts()
	posts := map[channel.Ref]string{}
	for _, p := range append(append(room, thread.posts()...), phone...) {
		posts[p.Ref] = p.Text
	}
	in.t.Logf("%d model calls, and %d posts: %q", len(in.model.Requests()), len(posts), posts)
	assert.Len(in.t, phone, 1, "posts on the phone")
	assert.Len(in.t, thread.posts(), len(posts)-2, "all but the opening and the card are in the thread")
	assert.LessOrEqual(in.t, len(posts), 4)
	assert.LessOrEqual(in.t, len(in.model.Requests()), 7)
	assert.Empty(in.t, in.model.Refusals())
}

func TestPeerAlertmanagersAlertIsFixedWithOneTap(t *testing.T) {
	program := needAlertmanager(t)
	in, restarted := startOnCall(t, "alertmanager")
	alertmanager, began := startAlertmanager(t, program, in.webhookURL(), hookSecret), time.Now()

	alertmanager.raise(began, began.Add(time.Hour))
	waitFor(t, "Alertmanager to repeat itself", func() bool { return cliJSON[[]webhookState](in, "webhooks", "list")[0].Deliveries > 2 })
	thread := in.fixWithOneTap(restarted, "alert DBErrors, firing since ")
	alertmanager.raise(began, time.Now())
	thread.waitForText("Resolved after")
	in.assertQuietIncident(thread)
}

func TestPeerAlertmanagersResolvedAlertClosesItsCard(t *testing.T) {
	program := needAlertmanager(t)
	in, restarted := startOnCall(t, "alertmanager")
	alertmanager, began := startAlertmanager(t, program, in.webhookURL(), hookSecret), time.Now()

	alertmanager.raise(began, began.Add(time.Hour))
	phone := in.alice.telegram()
	card := phone.waitForCard()
	alertmanager.raise(began, time.Now())
	_, thread := in.opsThread()
	thread.waitForText("Withdrawn before it ran")
	assert.NotContains(t, phone.waitForText("the alert has resolved").Buttons, "Approve")
	in.assertQuietIncident(thread)

	phone.press(card, "Approve")
	waitFor(t, "the answer to the late tap", func() bool { return len(in.tg.Answers()) > 0 })
	assert.Equal(t, "withdrawn", in.proposal("p1").State)
	assert.Empty(t, restarted())
}

func TestPeerAlertmanagerWithAWrongTokenIsReported(t *testing.T) {
	program := needAlertmanager(t)
	in, _ := startOnCall(t, "alertmanager")
	alertmanager := startAlertmanager(t, program, in.webhookURL(), "last-years-token")
	alertmanager.raise(time.Now(), time.Now().Add(time.Hour))
	alertmanager.waitForText(&alertmanager.stderr, "its token or signature is wrong")
	assert.Contains(t, in.waitForNotice("its token or signature is wrong"), "http_config.authorization.credentials")
	assert.Empty(t, in.audited("task.created"))
}

func TestPeerGiteasSignedPushGetsOneCard(t *testing.T) {
	program := peerProgram(t, "gitea")
	in, restarted := startOnCall(t, "gitea")
	gitea := startGitea(t, program)
	gitea.post("/api/v1/user/repos", map[string]any{"name": "shop", "auto_init": true, "default_branch": "main"})
	addHook := func(secret string) {
		gitea.post("/api/v1/repos/alice/shop/hooks", map[string]any{
			"type": "gitea", "active": true, "events": []string{"push"},
			"config": map[string]string{"url": in.webhookURL(), "content_type": "json", "secret": secret},
		})
	}
	addHook(hookSecret)
	gitea.push("VERSION", "Release 42")
	in.assertQuietIncident(in.fixWithOneTap(restarted, "webhook gitea: alice/shop: push refs/heads/main"))
	assert.True(t, in.model.Requests()[0].Contains("Release 42"), "the agent is shown the commit")

	addHook("last-years-secret")
	gitea.push("NOTES", "Add notes")
	in.waitForNotice("its token or signature is wrong")
}

// push commits a new file to main.
func (p *peer) push(file, message string) {
	p.post("/api/v1/repos/alice/shop/contents/"+file, map[string]string{"message": message, "content": base64.StdEncoding.EncodeToString([]byte("42\n"))})
}
