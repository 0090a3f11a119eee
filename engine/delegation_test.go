package engine_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/channel"
	"countersign/engine/instance"
	"countersign/taskboard"
)

func TestFanOutRules(t *testing.T) {
	for rule, done := range map[string]int{"first": 1, "majority": 2, "all": 3} {
		for _, byAgent := range []bool{false, true} {
			inWorld(t, func(t *testing.T, w *world) {
				w.changeSettings(func(r *instance.Settings) { lead := *r.Agents[0]; lead.ID = "lead"; r.Agents = append(r.Agents, &lead) })
				w.cast(map[string]behaviour{
					"ops": answersAfter(time.Second, "answer 1"), "research": answersAfter(2*time.Second, "answer 2"), "review": answersAfter(3*time.Second, "answer 3"),
				})
				command, collector, calls := "/delegate ops, research,review "+rule+" safe?", "t1", 3
				if byAgent {
					command = "/delegate lead " + orderFor("task_create", "assignees", "ops,research,review", "text", "safe?", "wait_for", rule)
					collector, calls = "t2", 6
				}
				w.say(carol, room, command)
				results := w.hear(room, func() { w.wait(time.Minute) })
				assert.NotContains(t, results, "\n---\n", "one message")
				assert.Equal(t, done, strings.Count(results, "answer "), results)
				assert.Regexp(t, `ops\s+answer 1`, results)
				assert.Len(t, w.asked(), calls)
				w.expect(taskboard.Done, "t1", collector)
				tree := w.say(carol, room, "/task t1")
				assert.Equal(t, 3-done, strings.Count(tree, ": canceled · "), tree)
				assert.Equal(t, byAgent, strings.Contains(tree, "│ ├ t3"), tree)
				for _, part := range w.below(collector) {
					assert.Equal(t, "t1", part.Root)
				}
			})
		}
	}
}

func TestFanOutFailsOnceItsRuleCannotBeMet(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.cast(map[string]behaviour{"ops": breaksDown, "research": breaksDown})
		w.say(carol, room, "/delegate ops,research,review majority hang")
		assert.Equal(t, 1, strings.Count(w.text(room), "can no longer be met"))
		assert.Contains(t, w.text(room), "out of order")
		w.expect(taskboard.Failed, "t1")
		w.expect(taskboard.Canceled, "t4")
		w.setScript(answersAfter(0, "yes"))
		w.say(carol, room, "/reopen t1")
		w.expect(taskboard.Done, "t1")
	})
}

func TestFanOutWithEmptyAnswersStillEnds(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.setScript(answersAfter(0, ""))
		assert.Contains(t, w.say(carol, room, "/delegate ops,research look"), "Nothing to report")
	})
}

func TestWrongDelegationCreatesNothing(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		eleven := []string{"ops"}
		w.changeSettings(func(r *instance.Settings) {
			for i := range 10 {
				more := *r.Agents[0]
				more.ID = fmt.Sprint("a", i)
				r.Agents, eleven = append(r.Agents, &more), append(eleven, more.ID)
			}
		})
		for list, want := range map[string]string{"ops,reserch": "research", "ops,@alise": "alice", "ops,ops": "twice", strings.Join(eleven, ","): "10 assignees"} {
			assert.Contains(t, w.say(carol, room, "/delegate "+list+" go"), want)
			assert.Contains(t, w.say(carol, dm(carol), orderFor("task_create", "assignees", list, "text", "go")), want)
		}
		assert.Empty(t, w.audited("task.created"))
	})
}

func TestHandingDownIsLimited(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		text := "the bottom"
		for range 4 {
			text = orderFor("task_create", "assignees", "ops", "text", text)
		}
		w.say(carol, room, "/delegate ops "+text)
		assert.Len(t, w.audited("task.created"), 4)
		assert.Contains(t, w.task("t1").Result, "depth limit")
		w.expect(taskboard.Done, "t1", "t2", "t3", "t4")
	})
}

func TestBudgetsComeOutOfTheParents(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.say(carol, room, "/delegate ops budget=0.30 "+orderFor("task_create", "assignees", "research,review", "text", "look"))
		assert.InDelta(t, 0.1e9, w.task("t3").BudgetNano, 1e6)
		assert.EqualValues(t, len(w.asked())*1e6, w.task("t1").SpentNano)
		assert.Contains(t, w.say(carol, room, "/delegate ops budget=0.30 "+orderFor("task_create", "assignees", "review", "text", "x", "budget_usd", 1)), "hand down less")
		assert.Contains(t, w.say(carol, room, `/delegate ops,review budget=0.002 call echo {}`), "budget of $0.0010")
	})
}

func TestAgentsThatAskEachOtherDoNotDeadlock(t *testing.T) {
	for _, parallel := range []int{1, 4} {
		inWorld(t, func(t *testing.T, w *world) {
			w.changeSettings(func(r *instance.Settings) {
				r.Tasks.ConcurrentRuns = parallel
				for _, a := range r.Agents {
					a.Parallel = parallel
				}
			})
			w.say(alice, room, "/pause")
			w.say(carol, room, "/delegate ops "+orderFor("ask_agent", "agent", "research", "question", "I am review. Kumquat?"))
			w.say(carol, room, "/delegate research "+orderFor("ask_agent", "agent", "ops", "question", "Ready?"))
			w.say(alice, room, "/resume")
			w.expect(taskboard.Done, "t1", "t2", "t3", "t4")
			assert.Len(t, w.asked(), 8)
			found, err := taskboard.Messages(w.db, taskboard.MessageFilter{Search: "kumquat"}, 10)
			require.NoError(t, err)
			require.Len(t, found, 2)
			assert.Equal(t, []string{"ops", "research", "research", "ops"}, []string{found[1].From, found[1].To, found[0].From, found[0].To})

			for next, want := range map[string]string{"ops": "a cycle", "review": "depth limit is 1", "research": "ask yourself"} {
				onward := orderFor("ask_agent", "agent", next, "question", "and you?")
				assert.Contains(t, w.say(carol, dm(carol), orderFor("ask_agent", "agent", "research", "question", onward)), want)
			}
		})
	}
}

func TestSendMessageNeedsApproval(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		assert.Contains(t, w.say(bob, dm(bob), orderFor("send_message", "to", "@nobody", "text", "hi")), "no person")
		for to, at := range map[string]channel.Place{"@carol": dm(carol), "chat:room": room} {
			w.say(bob, dm(bob), orderFor("send_message", "to", to, "text", "lunch"))
			assert.Empty(t, w.text(at))
			w.press(alice, w.card(alice), "Approve")
			assert.Regexp(t, `^From the agent ops\s+lunch$`, w.text(at))
		}
	})
}

func TestAgentsScheduleAlwaysNeedsApproval(t *testing.T) {
	for key, when := range map[string]string{"schedule": "0 1 * * *", "at": "2000-01-01 01:00"} {
		inWorld(t, func(t *testing.T, w *world) {
			w.setPolicy("task_create", approvals.Auto)
			w.say(carol, dm(carol), orderFor("task_create", "assignees", "review", "text", "later", key, when))
			assert.Empty(t, w.audited("task.created"))
			assert.Equal(t, []string{"Approve", "Reject"}, w.card(alice).Buttons)
			w.press(alice, w.card(alice), "Approve")
			assert.Contains(t, w.hear(dm(carol), func() { w.wait(time.Hour) }), "runs unattended")
		})
	}
}

func TestCancelReachesChildren(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.cast(map[string]behaviour{"review": answersAfter(time.Minute, "too late")})
		w.say(bob, room, "/delegate ops "+orderFor("task_create", "assignees", "research,review,@carol", "text", deployProd))
		card := w.card(alice)
		assert.Contains(t, w.say(carol, room, "/cancel t1"), "Only an approver")
		calls := len(w.asked())
		w.say(bob, room, "/cancel t1")
		w.wait(time.Hour)
		w.press(alice, card, "Approve")
		w.expect(taskboard.Canceled, "t1", "t2", "t3", "t4", "t5")
		w.expectNoButtons()
		assert.Empty(t, w.deploys())
		assert.Len(t, w.asked(), calls)
		assert.NotContains(t, w.text(room), "too late")
	})
}
