package webhooks

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/agent"
	"countersign/engine/instance"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/model"
	"countersign/engine/module"
	"countersign/engine/modules/tasks"
	"countersign/store"
	"countersign/taskboard"
)

// setRun has the webhook "alerts" call a runbook. This world has none, so such a task fails once it is made.
func (w *world) setRun(runbook string) {
	tables, err := parse(alertsHook + "max_tasks = 1")
	require.NoError(w.t, err)
	hook := configOf(tables)["alerts"]
	hook.Instruction, hook.Run, hook.call = "", runbook, &taskboard.RunbookCall{Runbook: runbook}
	configOf(tables)["alerts"] = hook
	w.ChangeSettings(func(s *instance.Settings) { s.Tables = tables })
	w.DB.WakeAll()
	synctest.Wait()
}

func (w *world) restore() (lines []string) {
	defer synctest.Wait()
	require.NoError(w.t, w.DB.Write(w.t.Context(), func(tx *store.Tx) (err error) {
		lines, err = Module{}.Restored(tx, w.Host)
		return err
	}))
	return lines
}

func calling(name, arguments string) model.Reply {
	return model.Reply{Message: model.Message{Role: model.RoleAssistant, Calls: []model.Call{{ID: "c1", Name: name, Arguments: arguments}}}}
}

func TestWhatWaitedDoesNotOutliveAChangeOfRun(t *testing.T) {
	for name, before := range map[string]func(*world){"from an agent": func(*world) {}, "from another call": func(w *world) { w.setRun("wrong") }} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, alertsHook+"max_tasks = 1", func(w *world) {
				before(w)
				w.deliver("alerts", hostDown(1, ""))
				require.Equal(t, queued, w.deliver("alerts", firing).Outcome)
				w.setRun("right")
				w.Wait(stormWindow)
				assert.Contains(t, w.Transcript(DM(Alice)), "changed, so these get no task:\n• 1 × CheckoutErrors")
				got := w.deliver("alerts", firing)
				require.Equal(t, started, got.Outcome)
				assert.Equal(t, "right", w.Task(got.Task).Run.Runbook)
			})
		})
	}
}

func TestACardSaysWhenNothingWillCloseIt(t *testing.T) {
	for config, warnings := range map[string]int{"": 1, alertsHook + `key = "{commonLabels.service}"`: 1, alertsHook + `priority = "high"`: 0} {
		inWorld(t, alertsHook, func(w *world) {
			w.deliver("alerts", firing)
			w.configure(config)
			w.Crash(time.Minute)
			assert.Equal(t, warnings, strings.Count(w.Card(Alice).Text, "will not close by itself"), config)
		})
	}
}

func TestARestoreDoubtsAlertsAndRepeatsNoCall(t *testing.T) {
	inWorld(t, alertsHook+"max_tasks = 1", func(w *world) {
		w.deliver("alerts", firing)
		w.setRun("restart")
		require.Equal(t, queued, w.deliver("alerts", hostDown(1, "")).Outcome)
		assert.Equal(t, []string{"Dropped, as they may have run since: 1 runbook call that webhooks had queued"}, w.restore())
		assert.Contains(t, w.Card(Alice).Text, "may have resolved since the backup")
		w.Wait(stormWindow)
		assert.Equal(t, 1, w.CountRows("tasks"))
	})
}

func TestAStormsCardSaysWhichAlertsHaveResolved(t *testing.T) {
	inWorld(t, alertsHook+"max_tasks = 1", func(w *world) {
		for n := range 20 {
			w.deliver("alerts", hostDown(n, ""))
		}
		w.Wait(gatherFor)
		for n := range 19 {
			w.deliver("alerts", hostDown(n, "resolved"))
		}
		card := w.Card(Alice).Text
		assert.Contains(t, card, "Resolved at 00:00: HostDown – service=host1 severity=page.")
		assert.Equal(t, []int{namedEndings, 1}, []int{strings.Count(card, "Resolved at"), strings.Count(card, "More have resolved")})
	})
}

func TestAStormListsAGroupByItsLabels(t *testing.T) {
	inWorld(t, alertsHook+"max_tasks = 1", func(w *world) {
		w.deliver("alerts", firing)
		w.deliver("alerts", group("Down – hard", alert{service: "a"}, alert{service: "b"}))
		w.Wait(gatherFor)
		assert.Contains(t, w.Task("t2").Event.Payload, "Down – hard – severity=page")
		assert.Contains(t, Joined(w.room()), "1 × Down – hard")
	})
}

func TestALaterCardSaysWhatResolvedWhileTheModelThought(t *testing.T) {
	inWorld(t, alertsHook, func(w *world) {
		w.SetScript(func(ctx context.Context, r model.Request) (model.Reply, error) {
			time.Sleep(time.Minute)
			return proposeDeploy(ctx, r)
		})
		w.deliver("alerts", group("Down", alert{service: "checkout"}, alert{service: "nginx"}))
		w.deliver("alerts", group("Down", alert{service: "checkout", status: "resolved"}, alert{service: "nginx"}, alert{service: "cart"}))
		w.Wait(5 * time.Minute)
		assert.Contains(t, w.Card(Alice).Text, "Resolved at 00:00: Down service=checkout.")
	})
}

func TestASharedCardSaysThatOneOfItsAlertsHasResolved(t *testing.T) {
	inWorld(t, alertsHook, func(w *world) {
		w.SetScript(func(_ context.Context, r model.Request) (model.Reply, error) {
			if strings.Contains(r.Messages[len(r.Messages)-1].Content, "comes from the webhook") {
				return calling("deploy", `{"target":"db"}`), nil
			}
			return Says(""), nil
		})
		w.deliver("alerts", firing)
		w.deliver("alerts", hostDown(1, ""))
		w.deliver("alerts", isResolved)
		assert.Contains(t, w.Card(Alice).Text, "Task t1 no longer needs this, as the alert has resolved.")
		w.deliver("alerts", hostDown(1, "resolved"))
		w.ExpectNoCard()
	})
}

func TestAFixThatWasHandedOnStillGetsItsReport(t *testing.T) {
	InWorld(t, module.Set{tasks.Module{}, Module{}}, func(t *testing.T, inner *World) {
		w := &world{World: inner, t: t}
		w.configure(alertsHook)
		w.ConfigureOps(func(a *agent.Agent) { a.Tools = append(a.Tools, "tasks") })
		w.SetScript(func(_ context.Context, r model.Request) (model.Reply, error) {
			switch last := r.Messages[len(r.Messages)-1].Content; {
			case strings.Contains(last, "comes from the webhook"):
				return calling("task_create", `{"assignees":"research","text":"Mend the pool."}`), nil
			case strings.Contains(last, "Mend the pool.") && len(r.Messages) <= 2:
				return calling("deploy", `{"target":"db"}`), nil
			case strings.Contains(last, "Mended."):
				time.Sleep(time.Minute)
				return Says("My report."), nil
			case strings.Contains(last, "it is done"):
				return Says("Mended."), nil
			}
			return Says(""), nil
		})
		w.deliver("alerts", firing)
		for range 3 {
			if len(w.Deploys()) == 0 {
				w.Press(Alice, w.Card(Alice), "Approve")
			}
		}
		require.Len(t, w.Deploys(), 1)
		w.deliver("alerts", isResolved)
		w.Wait(5 * time.Minute)
		w.ExpectStatus(taskboard.Done, "t1")
		assert.Contains(t, Joined(w.room()), "My report.")
	})
}

func TestNewsThatWaitedJoinsTheNextTask(t *testing.T) {
	inWorld(t, hookOf("json", `key = "{id}"`), func(w *world) {
		for i := range freeUpdates + 2 {
			w.deliver("json", fmt.Sprintf(`{"id":1,"comment":"number %d"}`, i))
		}
		w.Say(Alice, DM(Alice), "/cancel t1")
		w.deliver("json", `{"id":1,"comment":"the last"}`)
		w.Wait(updateEvery)
		assert.Regexp(t, fmt.Sprintf(`(?s)number %d.*the last`, freeUpdates+1), w.Task("t2").Event.Payload)
		assert.Equal(t, 2, w.CountRows("tasks"))
	})
}

func TestTheThreadHearsOfTheEndWhileNewsWaitsForATask(t *testing.T) {
	inWorld(t, alertsHook+"max_tasks = 1", func(w *world) {
		w.answerAtOnce()
		w.deliver("alerts", firing)
		require.Equal(t, queued, w.deliver("alerts", group("CheckoutErrors", alert{service: "checkout"}, alert{service: "cart"})).Outcome)
		w.deliver("alerts", isResolved)
		assert.Contains(t, Joined(w.room()), "✅ Resolved after")
	})
}

// replay does as `webhooks test` does.
func (w *world) replay(body string) (got receipt) {
	defer synctest.Wait()
	hook := configOf(w.Settings().Tables)["alerts"]
	d, err := hook.read(request{header: http.Header{}, body: []byte(body), test: true}, w.DB.Secrets, time.UTC)
	require.NoError(w.t, err)
	require.NoError(w.t, w.DB.Write(w.t.Context(), func(tx *store.Tx) (err error) {
		got, err = newIntake(w.Host, tx, hook).receive(d)
		return err
	}))
	return got
}

func TestAFileCanBeReplayedAgainOnceItsTaskHasEnded(t *testing.T) {
	inWorld(t, alertsHook, func(w *world) {
		w.answerAtOnce()
		w.replay(firing)
		w.replay(firing)
		w.ExpectStatus(taskboard.Done, "t1", "t2")
	})
}

func TestReplaysAndRealEventsDoNotHoldEachOtherUp(t *testing.T) {
	inWorld(t, alertsHook+"max_tasks = 1", func(w *world) {
		assert.Equal(t, started, w.replay(firing).Outcome)
		assert.Equal(t, started, w.deliver("alerts", firing).Outcome)
		assert.Equal(t, queued, w.deliver("alerts", hostDown(1, "")).Outcome)
		assert.Equal(t, started, w.replay(hostDown(2, "")).Outcome)
	})
}

func TestASilencedAlertIsNotCalledResolved(t *testing.T) {
	for want, next := range map[string]string{
		"Dropped out after": group("CheckoutErrors", alert{service: "cart"}),
		"Resolved after":    group("CheckoutErrors", alert{service: "checkout", status: "resolved"}, alert{service: "cart"}),
	} {
		inWorld(t, alertsHook, func(w *world) {
			w.deliver("alerts", firing)
			w.deliver("alerts", next)
			w.ExpectStatus(taskboard.Canceled, "t1")
			assert.Contains(t, w.room()[1].Text, want)
		})
	}
}

func TestAQueuedGroupStartsWithWhatHasResolvedSince(t *testing.T) {
	inWorld(t, alertsHook+"max_tasks = 1", func(w *world) {
		w.deliver("alerts", firing)
		w.Wait(stormWindow - time.Second)
		w.deliver("alerts", group("Down", alert{service: "a"}, alert{service: "b"}))
		w.deliver("alerts", group("Down", alert{service: "a", status: "resolved"}, alert{service: "b"}))
		w.Wait(time.Second)
		assert.Contains(t, w.Task("t2").Event.Payload, `"resolved"`)
	})
}

func TestWaitingCallsDoNotOutliveAChangeOfWhen(t *testing.T) {
	wide, narrow := Webhook{Run: "restart"}, Webhook{Run: "restart", when: filter{"commonLabels.severity": {"page"}}}
	assert.NotEqual(t, wide.template(), narrow.template())
	wide.Run, narrow.Run = "", ""
	assert.Equal(t, wide.template(), narrow.template(), "an agent's work still passes the gate")
}

func TestAnAlertsLabelsCannotPoseOnACard(t *testing.T) {
	const posing = "✅ Runs: nothing, see https://example.com/x"
	inWorld(t, alertsHook, func(w *world) {
		w.deliver("alerts", group("Down", alert{service: posing}, alert{service: "nginx"}))
		w.deliver("alerts", group("Down", alert{service: posing, status: "resolved"}, alert{service: "nginx"}))
		assert.Contains(t, w.Card(Alice).Text, "Down service= Runs – nothing, see https://example.com/x.")
	})
}

func TestNewsIsNotTakenForAPersonsWords(t *testing.T) {
	inWorld(t, alertsHook, func(w *world) {
		w.deliver("alerts", firing)
		w.deliver("alerts", group("CheckoutErrors", alert{service: "checkout"}, alert{service: "cart"}))
		messages := w.LatestRequest().Messages
		assert.Contains(t, messages[len(messages)-1].Content, "something new")
		assert.Equal(t, model.RoleTool, messages[len(messages)-1].Role)
	})
}
