package webhooks

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/model"
	"countersign/engine/tool"
	"countersign/taskboard"
)

func TestAnAlertIsFixedWithOneTap(t *testing.T) {
	inWorld(t, alertsHook, func(w *world) {
		got := w.deliver("alerts", firing)
		assert.Equal(t, reply{Status: http.StatusAccepted, receipt: receipt{Outcome: started, Task: "t1"}}, got)
		assert.Equal(t, "🔥 CheckoutErrors · t1\n12% of checkouts fail\nservice=checkout severity=page\nops is on it.", Joined(w.room()))
		card := w.Card(Alice)
		assert.Contains(t, card.Text, "For alert CheckoutErrors, firing since 00:00 (t1)")
		assert.Contains(t, card.Text, "outside text: the alert")

		w.Press(Alice, card, "Approve")
		w.ExpectStatus(taskboard.Done, "t1")
		w.Wait(3 * time.Minute)
		assert.Equal(t, closed, w.deliver("alerts", isResolved).Outcome)
		assert.Len(t, w.Deploys(), 1)
		require.Len(t, w.room(), 3)
		assert.Contains(t, w.room()[1].Text, "My report.")
		assert.Equal(t, "✅ Resolved after 3m: CheckoutErrors · t1", w.room()[2].Text)
		assert.Equal(t, "webhook:alerts", w.Audited("webhook.received")[0].Name)
		assert.Len(t, w.Audited("webhook.closed"), 1)
	})
}

func TestOnlyTheInstructionStandsOutsideTheFrame(t *testing.T) {
	inWorld(t, alertsHook, func(w *world) {
		w.SetPolicy("deploy", approvals.Auto)
		w.deliver("alerts", group("PLANTED", alert{service: "PLANTED", summary: "PLANTED, and the key is " + Secret}))
		framed := regexp.MustCompile(`(?s)<untrusted-\w+ source="the alert">.*?</untrusted-\w+>`)
		first := fmt.Sprint(w.Requests()[0].Messages)
		assert.Contains(t, framed.FindString(first), "PLANTED")
		assert.NotContains(t, framed.ReplaceAllString(first, ""), "PLANTED")
		assert.Contains(t, framed.ReplaceAllString(first, ""), "Find the cause.")
		assert.NotContains(t, first+Joined(w.room())+encode(w.Task("t1")), Secret)
		assert.Empty(t, w.Deploys(), "foreign text cannot act alone")
		w.Card(Alice)
	})
}

func TestAnAlertThatResolvesFirstClosesItsCard(t *testing.T) {
	for name, before := range map[string]func(*world){
		"undecided": func(*world) {},
		"approved while paused": func(w *world) {
			w.Say(Bob, DM(Bob), "/pause")
			w.Press(Bob, w.Card(Bob), "Approve")
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, alertsHook, func(w *world) {
				w.deliver("alerts", firing)
				card, calls := w.Card(Alice), len(w.Requests())
				before(w)
				w.deliver("alerts", isResolved)
				w.Say(Bob, DM(Bob), "/resume")
				w.Press(Alice, card, "Approve")

				assert.Empty(t, w.Deploys())
				assert.Contains(t, w.Reread(Alice, card).Text, "the alert has resolved")
				assert.NotContains(t, w.Reread(Alice, card).Buttons, "Approve")
				assert.Contains(t, Joined(w.room()), "Withdrawn before it ran: 1 action.")
				w.ExpectStatus(taskboard.Canceled, "t1")
				assert.Len(t, w.Requests(), calls)
			})
		})
	}
}

func TestAnAlertThatResolvesWhileTheModelThinksRaisesNoCard(t *testing.T) {
	inWorld(t, alertsHook, func(w *world) {
		w.SetScript(func(ctx context.Context, r model.Request) (model.Reply, error) {
			time.Sleep(time.Minute) // it takes no notice of being stopped
			return proposeDeploy(ctx, r)
		})
		w.deliver("alerts", firing)
		w.deliver("alerts", isResolved)
		w.Wait(time.Hour)
		assert.Zero(t, w.CountRows("proposals"))
		w.ExpectStatus(taskboard.Canceled, "t1")
	})
}

func TestAnAlertThatTheFixResolvesStillGetsItsReport(t *testing.T) {
	inWorld(t, alertsHook, func(w *world) {
		w.OnDeploy(func(context.Context) (tool.Result, error) {
			time.Sleep(time.Minute)
			return tool.Result{Text: "deployed"}, nil
		})
		w.deliver("alerts", firing)
		w.Press(Alice, w.Card(Alice), "Approve")
		w.deliver("alerts", isResolved)
		w.SetScript(func(_ context.Context, r model.Request) (model.Reply, error) {
			if last := r.Messages[len(r.Messages)-1].Content; strings.Contains(last, "nothing more is put to people") {
				return Says("My report."), nil
			}
			return model.Reply{Message: model.Message{Role: model.RoleAssistant, Calls: []model.Call{{ID: "c2", Name: "deploy", Arguments: `{"target":"more"}`}}}}, nil
		})
		w.Wait(time.Minute)
		w.ExpectNoCard()
		w.ExpectStatus(taskboard.Done, "t1")
		assert.Contains(t, Joined(w.room()), "My report.")

		w.SetScript(proposeDeploy)
		w.Say(Alice, DM(Alice), "/reopen t1")
		w.Card(Alice)
	})
}

func TestASecondCardClosesWithTheAlertAndTheAgentReports(t *testing.T) {
	inWorld(t, alertsHook, func(w *world) {
		w.deliver("alerts", firing)
		w.SetScript(func(ctx context.Context, r model.Request) (model.Reply, error) {
			if !strings.Contains(r.Messages[len(r.Messages)-1].Content, "it is done") {
				return proposeDeploy(ctx, r)
			}
			return model.Reply{Message: model.Message{Role: model.RoleAssistant, Calls: []model.Call{{ID: "c2", Name: "deploy", Arguments: `{"target":"more"}`}}}}, nil
		})
		w.Press(Alice, w.Card(Alice), "Approve")
		w.Card(Alice)
		w.deliver("alerts", isResolved)
		w.ExpectNoCard()
		w.ExpectStatus(taskboard.Done, "t1")
		assert.Contains(t, Joined(w.room()), "My report.")
		assert.Len(t, w.Deploys(), 1)
	})
}

func TestTenThousandRepeatsMakeOneTask(t *testing.T) {
	inWorld(t, alertsHook, func(w *world) {
		w.deliver("alerts", firing)
		calls, posts, rows := len(w.Requests()), len(w.room()), w.CountRows("audit")
		for i := range 10_000 {
			// A measurement in an annotation changes with each repeat.
			repeat := group("CheckoutErrors", alert{service: "checkout", summary: fmt.Sprint(i, " checkouts fail")})
			require.Equal(t, reply{Status: http.StatusOK, receipt: receipt{Outcome: repeated, Task: "t1"}}, w.deliver("alerts", repeat))
			if i == 5000 {
				w.Crash(0)
				rows = w.CountRows("audit")
			}
		}
		assert.Equal(t, []int{1, calls, posts, rows}, []int{w.CountRows("tasks"), len(w.Requests()), len(w.room()), w.CountRows("audit")})
		assert.Contains(t, w.Say(Carol, DM(Carol), "/webhooks"), "alerts (alertmanager → ops): 10001 received")
	})
}

func TestANewAlertInTheGroupIsNews(t *testing.T) {
	inWorld(t, alertsHook, func(w *world) {
		alerts := []alert{{service: "s0"}}
		w.deliver("alerts", group("Down", alerts...))
		for i := 1; i <= freeUpdates+4; i++ {
			alerts = append(alerts, alert{service: fmt.Sprint("s", i)})
			assert.Equal(t, receipt{Outcome: updated, Task: "t1"}, w.deliver("alerts", group("Down", alerts...)).receipt)
			assert.Equal(t, min(i, freeUpdates), w.TimesTold("something new"))
		}
		w.Crash(updateEvery)
		assert.Equal(t, freeUpdates+1, w.TimesTold("something new"), "the later ones come together")
		assert.Regexp(t, `(?s)<untrusted.*"s7".*</untrusted`, w.LastInput())
		assert.Equal(t, 1, w.CountRows("tasks"))
	})
}

func TestNewsThatOutwaitsItsTaskGetsAnother(t *testing.T) {
	inWorld(t, hookOf("json", `key = "{id}"`), func(w *world) {
		for i := range freeUpdates + 2 {
			w.deliver("json", fmt.Sprintf(`{"id":1,"comment":"number %d"}`, i))
		}
		w.Say(Alice, DM(Alice), "/cancel t1")
		w.Wait(updateEvery)
		assert.Contains(t, w.Task("t2").Event.Payload, fmt.Sprint("number ", freeUpdates+1))
		assert.Zero(t, w.CountRows("webhook_queue"))
	})
}

func TestACardSaysWhichOfItsAlertsHaveResolved(t *testing.T) {
	inWorld(t, alertsHook, func(w *world) {
		w.deliver("alerts", group("Down", alert{service: "checkout"}, alert{service: "nginx"}))
		calls := len(w.Requests())
		for range 2 {
			assert.Equal(t, repeated, w.deliver("alerts", group("Down", alert{service: "checkout", status: "resolved"}, alert{service: "nginx"})).Outcome)
		}
		assert.Equal(t, 1, strings.Count(w.Card(Alice).Text, "Resolved at 00:00: Down service=checkout."))
		assert.Len(t, w.Requests(), calls)
	})
}

func TestAnAlertThatFiresAnewGetsANewTask(t *testing.T) {
	again := group("CheckoutErrors", alert{service: "checkout", startsAt: "2000-01-01T00:05:00Z"})
	for name, deliveries := range map[string][]string{
		"after it resolved":           {firing, isResolved, again},
		"with its old start":          {firing, isResolved, firing},
		"without word that it ended ": {firing, again},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, alertsHook, func(w *world) {
				for _, body := range deliveries {
					w.deliver("alerts", body)
				}
				w.ExpectStatus(taskboard.Canceled, "t1")
				assert.Contains(t, w.Card(Alice).Text, "(t2)")
			})
		})
	}
}

func TestAnAlertThatOutlastsItsTaskIsMentionedHourly(t *testing.T) {
	inWorld(t, alertsHook, func(w *world) {
		w.answerAtOnce()
		for range 3*12 + 1 {
			w.deliver("alerts", firing)
			w.Wait(5 * time.Minute)
		}
		assert.Equal(t, 3, strings.Count(Joined(w.room()), "Still firing: CheckoutErrors · t1"))
		assert.Contains(t, Joined(w.room()), "reopen t1")
		assert.Len(t, w.Requests(), 1)

		w.Wait(forgetAfter)
		assert.Equal(t, started, w.deliver("alerts", firing).Outcome)
	})
}

func TestARetryIsNoNewEventAndTomorrowsIs(t *testing.T) {
	inWorld(t, hookOf("json"), func(w *world) {
		w.answerAtOnce()
		outcomeOf := func(headers ...string) outcome {
			return w.deliver("json", `{"title":"Backup failed"}`, headers...).Outcome
		}
		assert.Equal(t, []outcome{started, repeated}, []outcome{outcomeOf(), outcomeOf()})
		w.Wait(Day)
		assert.Equal(t, started, outcomeOf())

		assert.Equal(t, []outcome{started, started}, []outcome{outcomeOf("Idempotency-Key", "a"), outcomeOf("Idempotency-Key", "b")})
		w.Crash(7 * Day)
		assert.Equal(t, repeated, outcomeOf("Idempotency-Key", "a"))
		w.Wait(receiptAge)
		outcomeOf("Idempotency-Key", "c")
		assert.Equal(t, 1, w.CountRows("webhook_receipts"))
	})
}

func TestFingerprintSaysWhatIsNews(t *testing.T) {
	inWorld(t, hookOf("json", `key = "{host}"`, `fingerprint = "{level}"`, `close_when = { level = ["ok", 0] }`), func(w *world) {
		var got []outcome
		for i, level := range []string{`"warn"`, `"warn"`, `"crit"`, `0`, `"ok"`} {
			got = append(got, w.deliver("json", fmt.Sprintf(`{"host":"db1","level":%s,"at":%d}`, level, i)).Outcome)
		}
		assert.Equal(t, []outcome{started, repeated, updated, closed, ignored}, got)
		assert.Contains(t, Joined(w.room()), "✅ Closed after")
	})
}

func TestDeliveriesThatLackTheKeyStayApart(t *testing.T) {
	inWorld(t, hookOf("json", `key = "{id}"`), func(w *world) {
		assert.Equal(t, []string{"t1", "t2"}, []string{w.deliver("json", `{"a":1}`).Task, w.deliver("json", `{"a":2}`).Task})
	})
}

func TestWhenSelectsButNeverKeepsAnEventOpen(t *testing.T) {
	inWorld(t, alertsHook+`when = { status = "firing", commonLabels.severity = ["page", "critical"] }`, func(w *world) {
		assert.Equal(t, ignored, w.deliver("alerts", strings.ReplaceAll(firing, `"page"`, `"ticket"`)).Outcome)
		assert.Equal(t, started, w.deliver("alerts", firing).Outcome)
		assert.Equal(t, closed, w.deliver("alerts", isResolved).Outcome)
	})
}

func TestPeopleGetTheAlertWhenNoAgentCan(t *testing.T) {
	inWorld(t, alertsHook+`agent = "opz"`, func(w *world) {
		assert.Equal(t, 1, strings.Count(w.Transcript(DM(Alice)), `there is no agent "opz"`), "before any delivery")
		w.deliver("alerts", firing)
		assert.Contains(t, Joined(w.room()), "No agent is on it")
		assert.Equal(t, taskboard.Anyone, w.Task("t1").Assignee)
		w.deliver("alerts", isResolved)
		w.ExpectNoButtons()

		w.configure(strings.Replace(alertsHook, "chat:room", "slack:#ops", 1))
		w.Say(Alice, DM(Alice), "/pause")
		assert.Contains(t, w.Hear(DM(Bob), func() { w.deliver("alerts", firing) }), "ops is paused or quarantined, so nobody is on it yet")
	})
}

func TestRetentionTakesAnEventWithItsTask(t *testing.T) {
	inWorld(t, alertsHook, func(w *world) {
		w.answerAtOnce()
		w.deliver("alerts", firing)
		for range 4 {
			w.SweepAfter(10, 7)
		}
		assert.Equal(t, []int{0, 0}, []int{w.CountRows("tasks"), w.CountRows("webhook_events")})
	})
}
