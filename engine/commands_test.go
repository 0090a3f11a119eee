package engine_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"countersign/channel"
	"countersign/engine/agent"
	. "countersign/engine/internal/enginetest"
)

func TestCommandsAnswerWithoutAModel(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.ConfigureOps(func(a *agent.Agent) { a.People = []string{Alice} })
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
			assert.Contains(t, w.Say(Carol, DM(Carol), command), want, command)
		}
		assert.Empty(t, w.Say(Carol, Room, "!weather"), "it may be another bot's command")
		assert.Empty(t, w.Say(Carol, Room, "lunch, anyone?"))
		assert.Empty(t, w.Say("stranger", DM("stranger"), "hello"))
		assert.Empty(t, w.Requests())
	})
}

func TestAgentAndNewShapeTheConversation(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), "/etc/hosts is the first topic")
		assert.Contains(t, w.Say(Carol, DM(Carol), "/agent Research"), "research now answers")
		w.Crash(0)
		w.Say(Carol, DM(Carol), "second topic")
		assert.Contains(t, w.LastMessages(), "You are the agent research")
		w.Say(Carol, DM(Carol), "/agent ops")
		w.Say(Carol, DM(Carol), "back again")
		assert.Contains(t, w.LastMessages(), "first topic")
		w.Say(Carol, DM(Carol), "/new")
		w.Say(Carol, DM(Carol), "fresh")
		assert.NotContains(t, w.LastMessages(), "first topic")
	})
}

func TestACommandThatArrivesADayLateIsNotCarriedOut(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		late := func(text string) string {
			return w.Hear(Room, func() {
				w.Chat.Emit(channel.Event{Account: Carol, Place: Room, Text: text, SentAt: time.Now().Add(-23 * time.Hour)})
			})
		}
		assert.Contains(t, late("/delegate ops restart everything"), "arrived 23h late")
		assert.Contains(t, late("/tasks"), "no open or recent tasks")
	})
}

func TestTaskShowsWhatWasDone(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, Room, "/delegate ops: Ship   the release\nand tell everyone who has been waiting for it\n"+deployProd)
		assert.Equal(t, "Ship the release and tell everyone who has been waiting for…", w.Task("t1").Title)
		assert.Contains(t, w.Say(Carol, Room, "/tasks"), "t1 · in_progress, waiting for p1 · ops")
		w.Press(Alice, w.Card(Alice), "Approve")
		report := w.Say(Carol, Room, "/task t1")
		for _, want := range []string{"Status: done", "Proposal p1: Deploy to prod – approved by alice", "Run r2: done", "$0.0010", "delivered"} {
			assert.Contains(t, report, want)
		}
	})
}

func TestATaskFromADirectChatIsNotShownToOtherMembers(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Bob, DM(Bob), "/delegate ops draft the salary review")
		assert.NotContains(t, w.Say(Carol, DM(Carol), "/tasks")+w.Say(Carol, DM(Carol), "/task t1"), "salary")
		assert.Contains(t, w.Say(Alice, DM(Alice), "/task t1"), "salary")
	})
}
