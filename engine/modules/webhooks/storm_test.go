package webhooks

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "countersign/engine/internal/enginetest"
	"countersign/engine/module"
	"countersign/store"
	"countersign/taskboard"
)

// hostDown is the nth of many alerts that share a name, each in a group of its own.
func hostDown(n int, status string) string {
	body := group("HostDown", alert{service: fmt.Sprint("host", n), status: status})
	return strings.Replace(body, `"groupKey":"`, fmt.Sprintf(`"groupKey":"%d`, n), 1)
}

func TestAStormIsBoundedAndSummarised(t *testing.T) {
	inWorld(t, alertsHook, func(w *world) {
		for n := range 500 {
			require.Equal(t, http.StatusAccepted, w.deliver("alerts", hostDown(n, "")).Status)
		}
		w.deliver("alerts", firing)
		w.deliver("alerts", hostDown(499, "resolved"))
		assert.Equal(t, defaultMaxTasks, w.CountRows("tasks"))
		assert.Equal(t, 1, strings.Count(Joined(w.room()), "Further alerts get one task together"))

		w.Crash(gatherFor)
		assert.Equal(t, defaultMaxTasks+1, w.CountRows("tasks"))
		assert.Contains(t, Joined(w.room()), "Storm: 490 more alerts · t11\n• 489 × HostDown\n• 1 × CheckoutErrors")
		assert.Contains(t, w.Task("t11").Event.Payload, "CheckoutErrors – service=checkout")
		assert.Len(t, w.room(), defaultMaxTasks+2)

		assert.Equal(t, receipt{Outcome: repeated, Task: "t11"}, w.deliver("alerts", hostDown(20, "")).receipt)
		for n := defaultMaxTasks; n < 499; n++ {
			w.deliver("alerts", hostDown(n, "resolved"))
		}
		w.ExpectStatus(taskboard.InProgress, "t11")
		w.deliver("alerts", isResolved)
		w.ExpectStatus(taskboard.Canceled, "t11")
		assert.Len(t, w.room(), defaultMaxTasks+3)

		w.Wait(stormWindow)
		assert.Equal(t, started, w.deliver("alerts", firing).Outcome)
	})
}

func TestAFullQueueRefusesAndSaysSo(t *testing.T) {
	inWorld(t, hookOf("json", "max_tasks = 1"), func(w *world) {
		for n := range maxQueued + 1 {
			require.Equal(t, http.StatusAccepted, w.send(http.MethodPost, "/webhooks/json", fmt.Sprint(n), "Authorization", "Bearer "+token).Status)
		}
		assert.Equal(t, http.StatusServiceUnavailable, w.deliver("json", `"more"`, "Idempotency-Key", "k").Status)
		assert.Contains(t, w.Transcript(DM(Alice)), "5000 deliveries are waiting already")
		assert.Equal(t, repeated, w.deliver("json", "7").Outcome)
		w.Wait(gatherFor)
		assert.Equal(t, queued, w.deliver("json", `"more"`, "Idempotency-Key", "k").Outcome, "a refusal does not use up the id")
	})
}

func TestAStormCostsLinearWork(t *testing.T) {
	ExpectLinearWork(t, module.Set{Module{}}, 1500, func(inner *World, size int) {
		w := &world{World: inner, t: inner.T.(*testing.T)}
		w.configure(alertsHook + "max_tasks = 1")
		for n := range size {
			w.deliver("alerts", hostDown(n, ""))
		}
		w.Wait(gatherFor)
	}, func(t *testing.T, w *World, _ int) { assert.Equal(t, 2, w.CountRows("tasks")) })
}

func TestRemovingAWebhookNamesWhatWaitedForIt(t *testing.T) {
	inWorld(t, alertsHook+"max_tasks = 1", func(w *world) {
		w.deliver("alerts", hostDown(1, ""))
		w.deliver("alerts", firing)
		w.configure("")
		assert.Contains(t, w.Transcript(DM(Alice)), "has been removed, so these get no task:\n• 1 × CheckoutErrors")
		assert.Equal(t, http.StatusNotFound, w.deliver("alerts", firing).Status)
	})
}

// Whatever the order of firing, resolving, deciding and crashing, each firing alert ends up with a task,
// no card outlives its alerts, and the number of tasks stays within the limit.
func TestRandomIncidentsKeepTheirPromises(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			inWorld(t, alertsHook+"max_tasks = 3", func(w *world) {
				random, began, fires := rand.New(rand.NewPCG(seed, 0)), time.Now(), map[int]bool{}
				for range 150 {
					switch n, step := random.IntN(12), random.IntN(20); {
					case step < 9:
						fires[n] = w.deliver("alerts", hostDown(n, "")).Status < 300
					case step < 14:
						w.deliver("alerts", hostDown(n, "resolved"))
						delete(fires, n)
					case step < 15:
						w.Crash(time.Duration(n) * time.Second)
					case step < 17:
						if cards := w.WithButton(DM(Alice), "Approve"); len(cards) > 0 {
							w.Press(Alice, cards[n%len(cards)], "Approve")
						}
					default:
						w.Wait(time.Duration(n) * 20 * time.Second)
					}
					orphans := w.CountRows(`proposals WHERE state = 'pending' AND task NOT IN (SELECT task FROM webhook_events WHERE NOT closed AND task NOT NULL)`)
					require.Zero(t, orphans)
				}
				w.Wait(gatherEvery)
				for n := range fires {
					got := w.deliver("alerts", hostDown(n, ""))
					assert.Equal(t, repeated, got.Outcome)
					assert.NotEmpty(t, got.Task)
				}
				elapsed := time.Since(began)
				assert.LessOrEqual(t, w.CountRows("tasks WHERE kind = 'work'"), 3*int(elapsed/stormWindow+1)+int(elapsed/gatherEvery+1))
				counted, err := store.Value[int](w.DB, `SELECT queued FROM webhook_totals`)
				require.NoError(t, err)
				assert.Equal(t, []int{0, 0}, []int{counted, w.CountRows("webhook_queue")})
			})
		})
	}
}
