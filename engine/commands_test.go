package engine_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"countersign/channel"
	"countersign/engine/agent"
)

func TestCommandsAnswerWithoutAModel(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.configure(func(a *agent.Agent) { a.People = []string{alice} })
		for command, want := range map[string]string{
			"/help":               "/delegate AGENT",
			"/start":              "Commands",
			"!STATUS":             "chat: ok",
			"/channels":           "0 failed",
			"/agents":             "research: active",
			"/pending":            "Nothing waits",
			"/tasks":              "no open or recent tasks",
			"/grants":             "no grants",
			"/task t9":            `no task "t9"`,
			"/delegate":           "like this: delegate AGENT",
			"/delegate research":  "Say what research is to do",
			"/delegate reserch x": `did you mean "research"?`,
			"/delegate ops x":     "may not use the agent ops",
			"hello":               "may not use the agent ops",
			"/stauts":             `did you mean "status"?`,
		} {
			assert.Contains(t, w.say(carol, dm(carol), command), want, command)
		}
		assert.Empty(t, w.say(carol, room, "!weather"), "it may be another bot's command")
		assert.Empty(t, w.say(carol, room, "lunch, anyone?"))
		assert.Empty(t, w.say("stranger", dm("stranger"), "hello"))
		assert.Empty(t, w.asked())
	})
}

func TestAgentAndNewShapeTheConversation(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.say(carol, dm(carol), "/etc/hosts is the first topic")
		assert.Contains(t, w.say(carol, dm(carol), "/agent Research"), "research now answers")
		w.crash(0)
		w.say(carol, dm(carol), "second topic")
		assert.Contains(t, w.lastRequest(), "You are the agent research")
		w.say(carol, dm(carol), "/agent ops")
		w.say(carol, dm(carol), "back again")
		assert.Contains(t, w.lastRequest(), "first topic")
		w.say(carol, dm(carol), "/new")
		w.say(carol, dm(carol), "fresh")
		assert.NotContains(t, w.lastRequest(), "first topic")
	})
}

func TestACommandThatArrivesADayLateIsNotCarriedOut(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		late := func(text string) string {
			return w.hear(room, func() {
				w.chat.Emit(channel.Event{Account: carol, Place: room, Text: text, SentAt: time.Now().Add(-23 * time.Hour)})
			})
		}
		assert.Contains(t, late("/delegate ops restart everything"), "arrived 23h late")
		assert.Contains(t, late("/tasks"), "no open or recent tasks")
	})
}

func TestTaskShowsWhatWasDone(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.say(carol, room, "/delegate ops: Ship   the release\nand tell everyone who has been waiting for it\n"+deployProd)
		assert.Equal(t, "Ship the release and tell everyone who has been waiting for…", w.task("t1").Title)
		assert.Contains(t, w.say(carol, room, "/tasks"), "t1 · in_progress, waiting for p1 · ops")
		w.press(alice, w.card(alice), "Approve")
		report := w.say(carol, room, "/task t1")
		for _, want := range []string{"Status: done", "Proposal p1: Deploy to prod – approved by alice", "Run r2: done", "$0.0010", "delivered"} {
			assert.Contains(t, report, want)
		}
	})
}

func TestATaskFromADirectChatIsNotShownToOtherMembers(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.say(bob, dm(bob), "/delegate ops draft the salary review")
		assert.NotContains(t, w.say(carol, dm(carol), "/tasks")+w.say(carol, dm(carol), "/task t1"), "salary")
		assert.Contains(t, w.say(alice, dm(alice), "/task t1"), "salary")
	})
}
