package e2e

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"countersign/channel"
	"countersign/engine/model"
	"countersign/engine/model/modeltest"
)

func TestAReminderFailsOverToTheOtherMessenger(t *testing.T) {
	for revoked, healthy := range map[string]string{"telegram": "rocketchat", "rocketchat": "telegram"} {
		t.Run(revoked, func(t *testing.T) {
			in := start(t, withGrace("1s"))
			asked := directChats[revoked](in.carol)
			asked.say("!remind 2h the oven")
			asked.waitForText("is set")

			in.messenger(revoked).SetRevoked(true)
			in.cli("task", "now", "t1")
			in.waitForChannel(revoked, channel.Blocked)
			assert.Contains(t, directChats[healthy](in.carol).waitForText("the oven").Text, "⏰ Reminder")
			assert.Empty(t, in.model.Requests())
		})
	}
}

func (in *instance) scriptQuestionWithOptions() {
	in.model.Respond(func(r modeltest.Request) modeltest.Response {
		switch last := r.Last(); {
		case strings.Contains(last.Content, "your option 2:\n*all* of them"):
			return modeltest.Say("Your choice is noted.")
		case last.Role == model.RoleTool:
			return modeltest.Say("I have asked.")
		}
		return modeltest.CallTool("ask_human", map[string]any{"question": "Which logs?", "options": []string{"old ones", "*all* of them"}})
	})
}

func TestAnOptionIsChosenOnBothMessengers(t *testing.T) {
	for name, chatOf := range directChats {
		t.Run(name, func(t *testing.T) {
			in := start(t)
			in.scriptQuestionWithOptions()
			carol := chatOf(in.carol)
			carol.say("tidy up")
			card := carol.waitForText("Which logs?")
			carol.press(card, "2. *all* of them")
			carol.waitForText("Your choice is noted")
			waitFor(t, "the card to close", func() bool { return len(carol.reread(card).Buttons) == 0 })
			assert.Contains(t, carol.reread(card).Text, "carol chose: *all* of them")
		})
	}
}

func TestTheAPITakesATimeThatIsStillToCome(t *testing.T) {
	in := start(t)
	ci := in.program("ci")
	assert.Contains(t, ci.api(400, "POST", "/tasks", `{"text": "x", "at": "2020-01-05 09:00"}`)["error"], "has passed, as it is now")
	assert.Contains(t, ci.api(400, "POST", "/tasks", `{"text": "x", "at": "@daily"}`)["error"], "is not a time")
	assert.Contains(t, ci.api(400, "POST", "/tasks", `{"text": "x", "timezone": "UTC"}`)["error"], "the zone of at")
	made := ci.api(201, "POST", "/tasks", `{"text": "x", "at": "2199-01-05 09:00", "timezone": "Asia/Tokyo"}`)
	assert.Equal(t, "2199-01-05T00:00:00Z", made["due_at"])
	assert.Equal(t, "canceled", ci.api(200, "DELETE", "/tasks/t1", "")["status"])
}

func TestSchedulesOnTheAdminPage(t *testing.T) {
	in := start(t)
	visitor := in.visitor()
	submit := func(path, fields string) string {
		visitor.submit(path, fields)
		return visitor.get(path).body
	}
	delegate := func(when string) string {
		return submit("/tasks", "assignee=ops&text=look&timezone=Asia/Tokyo&when="+url.QueryEscape(when))
	}
	assert.Contains(t, delegate("2020-01-05 09:00"), "has passed, as it is now")
	assert.Contains(t, delegate("0 8 1 1 *"), "Schedule t1 is set: the 1st of January at 08:00 (Asia/Tokyo), first on")
	assert.Contains(t, visitor.get("/tasks").body, "the 1st of January at 08:00")
	assert.Contains(t, visitor.get("/tasks/t1").body, `value="pause"`)
	assert.Contains(t, submit("/tasks/t1", "action=pause"), "is paused")
	assert.Contains(t, visitor.get("/tasks/t1").body, `value="resume"`)
	assert.Contains(t, submit("/tasks/t1", "action=reschedule&when=09:00&report_to=@bob"), "at 09:00 (Asia/Tokyo), paused, reports to @bob")
	assert.Contains(t, submit("/tasks/t1", "action=resume"), "is resumed")
}

func TestAnOptionIsChosenOnTheAdminPage(t *testing.T) {
	in := start(t)
	in.scriptQuestionWithOptions()
	carol, visitor := in.carol.telegram(), in.visitor()
	carol.say("tidy up")
	carol.waitForText("Which logs?")
	assert.Contains(t, visitor.get("/tasks/t1").body, `value="choose 2">2. *all* of them`)
	visitor.submit("/tasks/t1", "action=choose+2")
	carol.waitForText("Your choice is noted")
}
