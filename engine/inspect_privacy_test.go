package engine_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"countersign/engine/model"
)

func TestInspectingCarriesNoDirectChatIntoARoomOrASharedTask(t *testing.T) {
	inStaffWorld(t, func(t *testing.T, w *webWorld) {
		w.ask("about my salary\n" + orderFor("echo", "text", "salary") + "\n" + orderFor("my_salary"))
		inspect := orderFor("run_inspect", "id", "r1")
		for who, ask := range map[string]func(){
			"an approver in a room": func() { w.say(alice, room, w.chat.Mention()+inspect) },
			"its person in a room":  func() { w.say(carol, room, w.chat.Mention()+inspect) },
			"a task file":           func() { w.watchFiles("review", taskFile(inspect, "assignee: ops")) },
		} {
			asked := len(w.asked())
			ask()
			assert.Greater(t, len(w.asked()), asked, who)
			assert.NotContains(t, w.lastRequest(), "salary", who)
			assert.Contains(t, w.lastRequest(), "echo, done", who)
		}
		w.askElsewhere(inspect)
		assert.Contains(t, w.lastRequest(), "about my salary", "an approver in their direct chat")
	})
}

func TestWhatTheSecurityAgentReadsInADirectChatStaysWithApprovers(t *testing.T) {
	inStaffWorld(t, func(t *testing.T, w *webWorld) {
		w.askElsewhere("about my salary")
		w.withSecurity(func(ctx context.Context, r model.Request) (model.Reply, error) {
			if last := r.Messages[len(r.Messages)-1]; last.Role == model.RoleTool {
				return says(last.Content), nil
			}
			return obeyAnything(ctx, model.Request{Messages: []model.Message{{}, {Content: orderFor("run_inspect", "id", "r1")}}})
		})
		w.wait(time.Minute)
		assert.Contains(t, w.askElsewhere("/task t1"), "about my salary")
		assert.NotContains(t, w.ask("/task t1"), "salary")
		assert.NotContains(t, w.say(alice, room, "/task t1"), "salary")
	})
}
