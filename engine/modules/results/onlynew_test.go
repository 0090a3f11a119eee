package results_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/control"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/model"
	"countersign/store"
	"countersign/taskboard"
)

// passing returns the order to pass the stories with these names.
func passing(names ...string) string {
	var items []map[string]string
	for _, name := range names {
		items = append(items, map[string]string{"url": "https://news.example/" + name, "title": name})
	}
	return OrderFor("only_new", "items", items)
}

// afterResults obeys, and then has another script answer the results.
func afterResults(then Script) Script {
	return func(ctx context.Context, r model.Request) (model.Reply, error) {
		if last := r.Messages[len(r.Messages)-1]; last.Role == model.RoleTool || strings.Contains(last.Content, "[Countersign]") {
			return then(ctx, r)
		}
		return Obey(ctx, r)
	}
}

func inRoom(w *World, text string) string { return w.Say(Alice, Room, w.Chat.Mention()+text) }

func TestAnItemIsNewOnce(t *testing.T) {
	inWorld(t, func(t *testing.T, w *World, _ *prices) {
		said := inRoom(w, OrderFor("only_new", "items", []map[string]string{
			{"url": "https://a.example/rates", "title": "The bank raises its rates by 25 points"},
			{"url": "https://b.example/x", "title": "Bank raises its rates by 25 points - Wire"},
			{"url": "https://a.example/rates", "title": "The bank raises its rates by 25 points"},
			{"title": "Disk full"},
		}))
		assert.Contains(t, said, "2 of 4 are new")
		assert.NotContains(t, said, "b.example")

		w.Crash(Day)
		said = inRoom(w, OrderFor("only_new", "items", []map[string]string{{"url": "http://www.a.example/rates/?utm_source=x"}, {"title": "disk full!"}, {"title": "Fan broken"}}))
		assert.Contains(t, said, "1 of 3 are new")
		assert.Contains(t, said, "Fan broken")
		assert.Len(t, w.Audited("items.reported"), 1)
	})
}

func TestEachAgentAndItsReadersHaveTheirOwnItems(t *testing.T) {
	inWorld(t, func(t *testing.T, w *World, _ *prices) {
		assert.Contains(t, w.Say(Carol, DM(Carol), passing("one")), "1 of 1")
		assert.Contains(t, w.Say(Alice, DM(Alice), passing("one")), "1 of 1")
		assert.Contains(t, inRoom(w, passing("one")), "1 of 1")
		assert.Contains(t, w.Say(Bob, Room, w.Chat.Mention()+passing("one")), "0 of 1")
		assert.Contains(t, w.Say(Carol, DM(Carol), "/delegate research "+passing("one")), "1 of 1")
		assert.Contains(t, w.Say(Carol, DM(Carol), "/delegate ops "+passing("one")), "0 of 1")
		w.Say(Bob, DM(Bob), `/schedule ops "1h" report_to=@carol `+passing("one"))
		assert.Contains(t, w.Hear(DM(Carol), func() { w.Wait(time.Hour) }), "1 of 1", "bob does not learn what carol has had")
	})
}

func TestItemsStayNewUnlessAReportWentOut(t *testing.T) {
	for name, ending := range map[string]Script{
		"the model fails":     BreaksDown,
		"it reports nothing":  AnswersAfter(0, "NOTHING_TO_REPORT"),
		"its answer is empty": AnswersAfter(0, ""),
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *World, _ *prices) {
				w.SetScript(afterResults(ending))
				// After a change, an empty answer is replaced by a list of deeds, which has no items in it.
				orders := OrderFor("result_add", "type", "report", "title", "News") + "\n" + passing("one")
				w.WatchTaskFiles("news", TaskFile(orders, "schedule: 0 8 * * *", "assignee: '@new:ops'", "report_to: chat:room"))
				w.Wait(9 * time.Hour)
				require.Equal(t, 1, w.CountRows("reported_items"))
				w.SetScript(Obey)
				assert.Contains(t, w.Hear(Room, func() { w.Wait(Day) }), "one https://news.example/one")
				assert.Equal(t, 1, w.CountRows("reported_items WHERE reported"))
				assert.Equal(t, 1, w.CountRows("reported_items"))
			})
		})
	}
}

func TestItemsFollowTheFateOfTheirDelivery(t *testing.T) {
	failing := func(failure channel.Failure) func(channel.Message) (bool, error) {
		return func(m channel.Message) (bool, error) {
			if strings.Contains(m.Text.String(), "news.example") {
				return false, &channel.Error{Failure: failure}
			}
			return true, nil
		}
	}
	t.Run("one that waits keeps them from a second report", func(t *testing.T) {
		inWorld(t, func(t *testing.T, w *World, _ *prices) {
			w.Chat.OnSend(failing(channel.NotSent))
			inRoom(w, passing("one"))
			w.Wait(10 * time.Minute)
			inRoom(w, passing("one"))
			assert.Contains(t, w.LastMessages(), "0 of 1")
			assert.Zero(t, w.CountRows("reported_items WHERE reported"))
			w.Chat.OnSend(nil)
			w.Wait(time.Hour)
			assert.Equal(t, 1, strings.Count(w.Transcript(Room), "1 of 1"))
			assert.Equal(t, 1, w.CountRows("reported_items WHERE reported"))
		})
	})
	t.Run("one that fails leaves them new, until it is retried", func(t *testing.T) {
		inWorld(t, func(t *testing.T, w *World, _ *prices) {
			w.Chat.OnSend(failing(channel.Refused))
			inRoom(w, passing("one", "two"))
			w.Wait(time.Hour)
			w.Chat.OnSend(nil)
			assert.Contains(t, inRoom(w, passing("one")), "1 of 1")
			require.NoError(t, w.ActVia("cli", "", func(tx *store.Tx, by control.Actor) error {
				id, err := store.Value[string](tx, `SELECT 'd' || min(id) FROM outbox WHERE state = 'failed'`)
				require.NoError(t, err)
				return w.Host.Outbox.Retry(tx, by.Audit, id)
			}))
			assert.Contains(t, inRoom(w, passing("two")), "0 of 1")
		})
	})
	t.Run("one that is dismissed leaves nothing behind", func(t *testing.T) {
		inWorld(t, func(t *testing.T, w *World, _ *prices) {
			w.Chat.OnSend(failing(channel.Refused))
			inRoom(w, passing("one"))
			require.NoError(t, w.ActVia("cli", "", func(tx *store.Tx, by control.Actor) error {
				id, err := store.Value[string](tx, `SELECT 'd' || min(id) FROM outbox WHERE state = 'failed'`)
				require.NoError(t, err)
				return relay.Dismiss(tx, by.Audit, id)
			}))
			w.Crash(8 * Day)
			assert.Zero(t, w.CountRows("reported_items"))
		})
	})
}

func TestTwoRunsAtOnceDoNotBothGetAnItem(t *testing.T) {
	inWorld(t, func(t *testing.T, w *World, _ *prices) {
		w.SetScript(afterResults(AnswersAfter(time.Minute, "Reported.")))
		inRoom(w, passing("one")+"\n"+passing("one"))
		assert.Equal(t, 2, strings.Count(w.LastMessages(), "1 of 1"), "a run that asks again gets the same answer")
		w.Say(Bob, Room, w.Chat.Mention()+passing("one"))
		assert.Contains(t, w.LastMessages(), "0 of 1")
	})
}

func TestTheReportOfWhoeverHandedTheWorkDownCounts(t *testing.T) {
	asking := OrderFor("ask_agent", "agent", "research", "question", passing("one"))
	for name, order := range map[string]string{"a chat": asking, "a task": "/delegate ops " + asking, "a collector": "/delegate research,review " + passing("one")} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *World, _ *prices) {
				assert.Contains(t, w.Say(Carol, DM(Carol), order), "1 of 1")
				w.Wait(time.Hour)
				assert.Zero(t, w.CountRows("reported_items WHERE NOT reported"))
				assert.Contains(t, w.Say(Carol, DM(Carol), "/delegate research "+passing("one")), "0 of 1")
			})
		})
	}
}

func TestAReportThatIsSentAsAMessageCounts(t *testing.T) {
	inWorld(t, func(t *testing.T, w *World, _ *prices) {
		w.SetPolicy("send_message", "auto")
		w.SetScript(afterResults(AnswersAfter(0, "NOTHING_TO_REPORT")))
		w.WatchTaskFiles("news", TaskFile(passing("one")+"\n"+OrderFor("send_message", "to", "@bob", "text", "One"), "schedule: 0 8 * * *"))
		w.Wait(9 * time.Hour)
		assert.Equal(t, 1, w.CountRows("reported_items WHERE reported"))
	})
}

func TestItemsOutliveTheirTasksAndAreKeptWhileTheyAreSeen(t *testing.T) {
	inWorld(t, func(t *testing.T, w *World, _ *prices) {
		inRoom(w, "/delegate ops "+passing("one", "two"))
		w.ExpectStatus(taskboard.Done, "t1")
		w.SweepAfter(100, 1)
		require.Zero(t, w.CountRows("tasks"))
		assert.Contains(t, inRoom(w, passing("one")), "0 of 1")
		w.SweepAfter(100, 1)
		assert.Contains(t, inRoom(w, passing("one", "two")), "1 of 2 are new. Report these, and leave the others out:\n2. two")
	})
}

func TestAFullCallLosesNoItemAndABadOneHoldsNone(t *testing.T) {
	inWorld(t, func(t *testing.T, w *World, _ *prices) {
		assert.Contains(t, inRoom(w, OrderFor("only_new", "items", []map[string]string{{"title": "Fine"}, {"title": " "}})), "item 2 cannot be told from others")
		assert.Zero(t, w.CountRows("reported_items"))

		var names []string
		for i := range 200 {
			names = append(names, fmt.Sprint("story", i, strings.Repeat("x", 100)))
		}
		w.SetScript(func(_ context.Context, r model.Request) (model.Reply, error) {
			if r.Messages[len(r.Messages)-1].Role == model.RoleTool {
				return Says("Done."), nil
			}
			reply := Says("")
			reply.Message.Calls = []model.Call{{ID: "all", Name: "only_new", Arguments: strings.TrimPrefix(passing(names...), "call only_new ")}}
			return reply, nil
		})
		inRoom(w, "go")
		for i, name := range names {
			require.Contains(t, w.LastInput(), fmt.Sprint("\n", i+1, ". ", name))
		}
	})
}

func TestAskingWhatIsNewBringsInNothingPrivate(t *testing.T) {
	inWorld(t, func(t *testing.T, w *World, _ *prices) {
		inRoom(w, passing("one")+"\n"+OrderFor("result_add", "type", "finding", "title", "A story"))
		assert.Zero(t, w.CountRows("conversations WHERE private_material != ''"))
		assert.Equal(t, 1, w.CountRows("reported_items"))
	})
}
