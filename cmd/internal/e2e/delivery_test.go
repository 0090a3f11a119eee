package e2e

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	"countersign/channel/channeltest"
	"countersign/engine/model"
	"countersign/engine/model/modeltest"
)

// A messenger is what both test servers can do.
type messenger interface {
	channeltest.Faults
	channeltest.Uploads
	SetUnavailable(on bool)
}

func (in *instance) messenger(name string) messenger {
	return map[string]messenger{"telegram": in.tg, "rocketchat": in.rc}[name]
}

func TestATaskEndsWhileTheMessengerAnswers503(t *testing.T) {
	for name, pick := range directChats {
		t.Run(name, func(t *testing.T) {
			in := start(t)
			answer, direct := in.holdModel(), pick(in.carol)
			direct.say("!delegate ops the report")
			direct.waitForText("Task t1")

			in.messenger(name).SetUnavailable(true)
			answer()
			in.waitForChannel(name, channel.Degraded)
			during := in.task("t1")
			assert.Equal(t, "done", during.Status)
			require.Len(t, during.Deliveries, 1)
			assert.Equal(t, "pending", during.Deliveries[0].State)
			assert.Empty(t, during.Deliveries[0].MessageID)

			in.messenger(name).SetUnavailable(false)
			post := direct.waitForText("Re: the report")
			in.settle()
			after := in.task("t1").Deliveries
			require.Len(t, after, 1)
			assert.Equal(t, "delivered", after[0].State)
			assert.Equal(t, post.Ref.ID, after[0].MessageID)
			assert.Len(t, direct.with("Re: the report"), 1)
		})
	}
}

func TestAFailedDeliveryIsReportedAndCanBeRetried(t *testing.T) {
	in := start(t)
	answer, direct := in.holdModel(), in.carol.telegram()
	direct.say("hello")
	waitFor(t, "the model to be asked", func() bool { return len(in.model.Requests()) == 1 })
	in.tg.SetBlocked(in.carol.tg.Account(), true)
	answer()
	waitFor(t, "the report", func() bool { return len(in.alice.toldOf("1 message not delivered")) > 0 })
	in.settle()
	failed := cliJSON[[]delivery](in, "deliveries", "list")
	require.Len(t, failed, 1)
	assert.Equal(t, "failed", failed[0].State)

	in.tg.SetBlocked(in.carol.tg.Account(), false)
	in.cli("deliveries", "retry", failed[0].ID)
	direct.waitForText("Re: hello")
	in.settle()

	assert.Equal(t, []string{"Re: hello"}, texts(direct.posts()))
	assert.Zero(t, in.status().Deliveries)
}

func TestARevokedTokenIsAnnouncedOnceAndCardsFailOver(t *testing.T) {
	for revoked, healthy := range map[string]string{"telegram": "rocketchat", "rocketchat": "telegram"} {
		t.Run(revoked, func(t *testing.T) {
			in := start(t, withGrace("1s"), withConfig("approvals", `channels = ["`+revoked+`"]`))
			in.scriptRelease(release)
			asker, approver := directChats[healthy](in.carol), directChats[healthy](in.alice)
			blocked, recovered := "Channel "+revoked+" is blocked", "Channel "+revoked+" has recovered"

			in.messenger(revoked).SetRevoked(true)
			warning := approver.waitForText(blocked)
			state := in.waitForChannel(revoked, channel.Blocked)
			assert.Contains(t, state.Cause, "token")
			assert.Contains(t, warning.Text, "What to do")
			in.assertNoCredential("the warning", warning.Text)

			// A restart is no reason to tell anyone again.
			in.stop()
			in.boot()
			asker.say("!delegate ops ship the release")
			card := approver.waitForCard()
			assert.Regexp(t, revoked+" is blocked", in.cli("approvals", "show", "p1"))
			approver.press(card, "Approve")
			asker.waitForText(saysShipped)

			in.messenger(revoked).SetRevoked(false)
			in.waitForChannel(revoked, channel.OK)
			for _, p := range []*person{in.alice, in.bob} {
				waitFor(t, "the news of the recovery", func() bool { return len(p.toldOf(recovered)) > 0 })
			}
			in.settle()

			assert.Equal(t, []call{release}, in.target.calls())
			for _, p := range []*person{in.alice, in.bob} {
				assert.Len(t, p.toldOf(blocked), 1, "warnings for %s", p.name)
				assert.Len(t, p.toldOf(recovered), 1, "recoveries for %s", p.name)
			}
			for _, c := range in.approverChats() {
				assert.Empty(t, c.cards(), "open cards in %s", c.name)
			}
			in.assertNoCredential("the audit", in.cli("audit", "export"))
		})
	}
}

func TestAnUploadLandsInThePersonsFolderAndCanBeAttached(t *testing.T) {
	savedAs := regexp.MustCompile(`sent a file: (\S+)\. That folder`)
	for name, pick := range directChats {
		t.Run(name, func(t *testing.T) {
			in := start(t)
			in.model.Respond(func(r modeltest.Request) modeltest.Response {
				if saved := savedAs.FindStringSubmatch(r.Last().Content); saved != nil {
					return modeltest.CallTool("file_attach", map[string]string{"path": saved[1]})
				}
				return modeltest.Say("Here it is.")
			})
			const content = "a,b\n1,\xff\x00\n"
			direct := pick(in.alice)
			at := channel.Place{Chat: map[string]string{"telegram": in.tg.Account(), "rocketchat": in.rc.Account()}[name], Direct: true}

			in.messenger(name).Upload(at, "send this back", channel.File{Name: "../../figures.csv", Data: []byte(content)})
			file := direct.waitForFile()

			told := in.model.Requests()[0].LastOf(model.RoleUser).Content
			assert.Contains(t, told, "send this back")
			path := savedAs.FindStringSubmatch(told)[1]
			assert.NotContains(t, path, "../")
			assert.Equal(t, content, in.readFile("agents/ops/private/alice/"+strings.TrimPrefix(path, "uploads/private/")))
			assert.Contains(t, file.Name, "figures.csv")
			assert.Equal(t, content, string(file.Data))
			assert.Len(t, direct.with("Here it is."), 1)
		})
	}
}
