package tasks_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/channel"
	"countersign/engine/budget"
	"countersign/engine/instance"
	. "countersign/engine/internal/enginetest"
	"countersign/taskboard"
)

func replyTo(w *World, person string, to channel.Ref, text string) string {
	return w.Hear(DM(person), func() {
		w.Chat.Emit(channel.Event{Account: person, Place: DM(person), Text: text, ReplyTo: to.ID, Addressed: true, SentAt: time.Now()})
	})
}

func TestFanOutRules(t *testing.T) {
	for rule, done := range map[string]int{"first": 1, "majority": 2, "all": 3} {
		for _, byAgent := range []bool{false, true} {
			InWorld(t, modules, func(t *testing.T, w *World) {
				w.ChangeSettings(func(r *instance.Settings) { lead := *r.Agents[0]; lead.ID = "lead"; r.Agents = append(r.Agents, &lead) })
				w.SetScripts(map[string]Script{
					"ops": AnswersAfter(time.Second, "answer 1"), "research": AnswersAfter(2*time.Second, "answer 2"), "review": AnswersAfter(3*time.Second, "answer 3"),
				})
				command, collector, calls := "/delegate ops, research,review "+rule+" safe?", "t1", 3
				if byAgent {
					command = "/delegate lead " + OrderFor("task_create", "assignees", "ops,research,review", "text", "safe?", "wait_for", rule)
					collector, calls = "t2", 6
				}
				w.Say(Carol, Room, command)
				results := w.Hear(Room, func() { w.Wait(time.Minute) })
				assert.NotContains(t, results, "\n---\n", "one message")
				assert.Equal(t, done, strings.Count(results, "answer "), results)
				assert.Regexp(t, `ops\s+answer 1`, results)
				assert.Len(t, w.Requests(), calls)
				w.ExpectStatus(taskboard.Done, "t1", collector)
				tree := w.Say(Carol, Room, "/task t1")
				assert.Equal(t, 3-done, strings.Count(tree, ": canceled · "), tree)
				assert.Equal(t, byAgent, strings.Contains(tree, "│ ├ t3"), tree)
				for _, part := range w.Subtasks(collector) {
					assert.Equal(t, "t1", part.Root)
				}
			})
		}
	}
}

func TestWrongDelegationCreatesNothing(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		eleven := []string{"ops"}
		w.ChangeSettings(func(r *instance.Settings) {
			for i := range 10 {
				more := *r.Agents[0]
				more.ID = fmt.Sprint("a", i)
				r.Agents, eleven = append(r.Agents, &more), append(eleven, more.ID)
			}
		})
		for list, want := range map[string]string{"ops,reserch": "research", "ops,@alise": "alice", "ops,ops": "twice", strings.Join(eleven, ","): "10 assignees"} {
			assert.Contains(t, w.Say(Carol, Room, "/delegate "+list+" go"), want)
			assert.Contains(t, w.Say(Carol, DM(Carol), OrderFor("task_create", "assignees", list, "text", "go")), want)
		}
		assert.Empty(t, w.Audited("task.created"))
	})
}

func TestHandingDownIsLimited(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		text := "the bottom"
		for range 4 {
			text = OrderFor("task_create", "assignees", "ops", "text", text)
		}
		w.Say(Carol, Room, "/delegate ops "+text)
		assert.Len(t, w.Audited("task.created"), 4)
		assert.Contains(t, w.Task("t1").Result, "depth limit")
		w.ExpectStatus(taskboard.Done, "t1", "t2", "t3", "t4")
	})
}

func TestBudgetsComeOutOfTheParents(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, Room, "/delegate ops budget=0.30 "+OrderFor("task_create", "assignees", "research,review", "text", "look"))
		assert.InDelta(t, 0.1e9, w.Task("t3").BudgetNano, 1e6)
		assert.EqualValues(t, len(w.Requests())*1e6, w.Task("t1").SpentNano)
		assert.Contains(t, w.Say(Carol, Room, "/delegate ops budget=0.30 "+OrderFor("task_create", "assignees", "review", "text", "x", "budget_usd", 1)), "hand down less")
		assert.Contains(t, w.Say(Carol, Room, `/delegate ops,review budget=0.002 call echo {}`), "budget of $0.0010")
	})
}

func TestAgentsThatAskEachOtherDoNotDeadlock(t *testing.T) {
	for _, parallel := range []int{1, 4} {
		InWorld(t, modules, func(t *testing.T, w *World) {
			w.ChangeSettings(func(r *instance.Settings) {
				r.Tasks.ConcurrentRuns = parallel
				for _, a := range r.Agents {
					a.Parallel = parallel
				}
			})
			w.Say(Alice, Room, "/pause")
			w.Say(Carol, Room, "/delegate ops "+OrderFor("ask_agent", "agent", "research", "question", "I am review. Kumquat?"))
			w.Say(Carol, Room, "/delegate research "+OrderFor("ask_agent", "agent", "ops", "question", "Ready?"))
			w.Say(Alice, Room, "/resume")
			w.ExpectStatus(taskboard.Done, "t1", "t2", "t3", "t4")
			assert.Len(t, w.Requests(), 8)
			found, err := taskboard.Messages(w.DB, taskboard.MessageFilter{Search: "kumquat"}, 10)
			require.NoError(t, err)
			require.Len(t, found, 2)
			assert.Equal(t, []string{"ops", "research", "research", "ops"}, []string{found[1].From, found[1].To, found[0].From, found[0].To})

			for next, want := range map[string]string{"ops": "a cycle", "review": "depth limit is 1", "research": "ask yourself"} {
				onward := OrderFor("ask_agent", "agent", next, "question", "and you?")
				assert.Contains(t, w.Say(Carol, DM(Carol), OrderFor("ask_agent", "agent", "research", "question", onward)), want)
			}
		})
	}
}

func TestSendMessageNeedsApproval(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		assert.Contains(t, w.Say(Bob, DM(Bob), OrderFor("send_message", "to", "@nobody", "text", "hi")), "no person")
		for to, at := range map[string]channel.Place{"@carol": DM(Carol), "chat:room": Room} {
			w.Say(Bob, DM(Bob), OrderFor("send_message", "to", to, "text", "lunch"))
			assert.Empty(t, w.Transcript(at))
			w.Press(Alice, w.Card(Alice), "Approve")
			assert.Regexp(t, `^From the agent ops\s+lunch$`, w.Transcript(at))
		}
	})
}

func TestAgentsScheduleAlwaysNeedsApproval(t *testing.T) {
	for key, when := range map[string]string{"schedule": "0 1 * * *", "at": "2000-01-01 01:00"} {
		InWorld(t, modules, func(t *testing.T, w *World) {
			w.SetPolicy("task_create", approvals.Auto)
			w.Say(Carol, DM(Carol), OrderFor("task_create", "assignees", "review", "text", "later", key, when))
			assert.Empty(t, w.Audited("task.created"))
			assert.Equal(t, []string{"Approve", "Reject", "Details"}, w.Card(Alice).Buttons)
			w.Press(Alice, w.Card(Alice), "Approve")
			assert.Contains(t, w.Hear(DM(Carol), func() { w.Wait(time.Hour) }), "runs unattended")
		})
	}
}

func TestQuestionWaitsForItsAnswer(t *testing.T) {
	for name, answer := range map[string]func(*World){
		"done": func(w *World) { w.Say(Carol, DM(Carol), "/done t2 turquoise") },
		"text": func(w *World) { w.Say(Carol, DM(Carol), "turquoise") },
		"reply": func(w *World) {
			replyTo(w, Carol, w.OnlyCard(DM(Carol), "Done").Ref, "turquoise")
		},
	} {
		t.Run(name, func(t *testing.T) {
			InWorld(t, modules, func(t *testing.T, w *World) {
				w.ChangeSettings(func(r *instance.Settings) { r.Nudges.Human = 30 * time.Minute })
				w.Say(Carol, DM(Carol), "/delegate ops "+OrderFor("ask_human", "question", "Which colour?"))
				w.Wait(5 * time.Hour)
				w.Crash(0)
				assert.Len(t, w.Requests(), 2)
				assert.Len(t, w.Audited("task.nudged"), 4)
				w.OnlyCard(DM(Carol), "Snooze")
				answer(w)
				assert.Len(t, w.Requests(), 3)
				assert.Contains(t, w.Task("t1").Result, "turquoise")
				w.ExpectStatus(taskboard.Done, "t1", "t2")
				w.ExpectNoButtons()
			})
		})
	}
}

func TestQuestionFromElsewhereDoesNotSwallowChat(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), `/schedule review @daily `+OrderFor("ask_human", "question", "Go ahead?"))
		w.Say(Carol, DM(Carol), "/now t1")
		assert.Contains(t, w.Say(Carol, DM(Carol), "what time is it?"), "what time is it?")
		w.ExpectStatus(taskboard.InProgress, "t3")
		assert.Contains(t, replyTo(w, Carol, w.OnlyCard(DM(Carol), "Done").Ref, "yes"), "Passed on")
		w.ExpectStatus(taskboard.Done, "t2", "t3")
	})
}

func TestARunThatRepeatsACallMakesOneTask(t *testing.T) {
	for name, order := range map[string]string{
		"task_create": OrderFor("task_create", "assignees", "research", "text", "look"),
		"fan-out":     OrderFor("task_create", "assignees", []string{"research", "review"}, "text", "look"),
		"ask_agent":   OrderFor("ask_agent", "agent", "research", "question", "why?"),
		"ask_human":   OrderFor("ask_human", "question", "why?"),
	} {
		t.Run(name, func(t *testing.T) {
			InWorld(t, modules, func(t *testing.T, w *World) {
				w.Say(Carol, DM(Carol), strings.Repeat(order+"\n", 3))
				made, err := taskboard.MadeUnder(w.DB, "r1")
				require.NoError(t, err)
				assert.Len(t, made, map[bool]int{false: 1, true: 3}[name == "fan-out"])
				assert.Equal(t, 1, w.TimesTold("made this very task already, as t1"))

				w.Say(Bob, DM(Bob), order)
				assert.Len(t, w.Audited("task.created"), 2*len(made), "another request makes its own")
			})
		})
	}
}

func TestATaskThatItsRunCanceledCanBeMadeAgain(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		ask := OrderFor("ask_human", "question", "why?")
		w.Say(Carol, DM(Carol), ask+"\n"+OrderFor("task_update", "id", "t1", "status", "canceled")+"\n"+ask)
		w.ExpectStatus(taskboard.Canceled, "t1")
		w.ExpectStatus(taskboard.InProgress, "t2")
	})
}

func TestAnAgentCannotGrantMoreThanTheDefaultBudget(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), OrderFor("task_create", "assignees", "research", "text", "look", "budget_usd", 50))
		assert.Empty(t, w.Audited("task.created"))
		assert.Contains(t, w.Card(Alice).Text, "$50.00")
		w.Press(Alice, w.Card(Alice), "Approve")
		assert.Equal(t, budget.Nano(50), w.Task("t2").BudgetNano)
	})
}
