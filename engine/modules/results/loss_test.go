package results_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/model"
	"countersign/store"
	"countersign/taskboard"
)

// offering returns the order to pass items, each as a url and a title.
func offering(pairs ...string) string {
	var items []map[string]string
	for i := 0; i < len(pairs); i += 2 {
		items = append(items, map[string]string{"url": pairs[i], "title": pairs[i+1]})
	}
	return OrderFor("only_new", "items", items)
}

// onNews obeys, and has another script answer what Countersign wakes it with.
func onNews(then Script) Script {
	return func(ctx context.Context, r model.Request) (model.Reply, error) {
		if last := r.Messages[len(r.Messages)-1]; strings.Contains(last.Content, "[Countersign]") {
			return then(ctx, r)
		}
		return Obey(ctx, r)
	}
}

func expectNoneReported(w *World) {
	w.T.Helper()
	w.Wait(2 * time.Minute)
	require.NotZero(w.T, w.CountRows("reported_items"))
	assert.Zero(w.T, w.CountRows("reported_items WHERE reported"), w.Transcript(Room)+w.Transcript(DM(Carol)))
}

func TestItemsOfAHelperThatGaveNoAnswerStayNew(t *testing.T) {
	asking := OrderFor("ask_agent", "agent", "research", "question", passing("one"))
	for name, order := range map[string]string{"a chat": asking, "a task": "/delegate ops " + asking, "a collector": "/delegate research,review " + passing("one")} {
		for how, ending := range map[string]Script{"fails": BreaksDown, "is silent": AnswersAfter(0, "NOTHING_TO_REPORT")} {
			t.Run(name+" whose helper "+how, func(t *testing.T) {
				inWorld(t, func(t *testing.T, w *World, _ *prices) {
					w.SetScript(func(ctx context.Context, r model.Request) (model.Reply, error) {
						if last := r.Messages[len(r.Messages)-1]; last.Role == model.RoleTool && strings.Contains(last.Content, "are new") {
							return ending(ctx, r)
						}
						return Obey(ctx, r)
					})
					w.Say(Carol, DM(Carol), order)
					expectNoneReported(w)
				})
			})
		}
	}
}

func TestAWordWhileWaitingIsNoReport(t *testing.T) {
	staging := passing("one") + "\n" + OrderFor("deploy", "target", "prod")
	t.Run("a schedule that ends in silence", func(t *testing.T) {
		inWorld(t, func(t *testing.T, w *World, _ *prices) {
			w.SetPolicy("deploy", approvals.Approve)
			w.SetScript(onNews(AnswersAfter(0, "NOTHING_TO_REPORT")))
			w.WatchTaskFiles("news", TaskFile(staging, "schedule: 0 1 * * *", "report_to: chat:room"))
			w.Wait(time.Hour)
			w.Press(Alice, w.Card(Alice), "Approve")
			expectNoneReported(w)
		})
	})
	t.Run("a chat that waits for a card", func(t *testing.T) {
		inWorld(t, func(t *testing.T, w *World, _ *prices) {
			w.SetPolicy("deploy", approvals.Approve)
			w.Say(Carol, DM(Carol), staging)
			expectNoneReported(w)
			w.Press(Alice, w.Card(Alice), "Approve")
			w.Wait(2 * time.Minute)
			assert.Equal(t, 1, w.CountRows("reported_items WHERE reported"))
		})
	})
	t.Run("a chat whose last run fails", func(t *testing.T) {
		inWorld(t, func(t *testing.T, w *World, _ *prices) {
			w.SetScript(onNews(BreaksDown))
			w.Say(Carol, DM(Carol), passing("one")+"\n"+OrderFor("ask_agent", "agent", "research", "question", "Is it true?"))
			expectNoneReported(w)
		})
	})
	t.Run("a chat with nothing to report", func(t *testing.T) {
		inWorld(t, func(t *testing.T, w *World, _ *prices) {
			w.SetScript(afterResults(AnswersAfter(0, "NOTHING_TO_REPORT")))
			w.Say(Carol, DM(Carol), passing("one"))
			expectNoneReported(w)
		})
	})
}

func TestAWorkIsNeverToldThatItsOwnItemsAreOld(t *testing.T) {
	t.Run("in other words", func(t *testing.T) {
		inWorld(t, func(t *testing.T, w *World, _ *prices) {
			inRoom(w, offering("https://a.example/rates?utm_source=x", "Rates")+"\n"+offering("https://a.example/rates", "The bank raises its rates"))
			assert.Equal(t, 2, strings.Count(w.LastMessages(), "1 of 1"))
		})
	})
	t.Run("when it is sent back", func(t *testing.T) {
		inWorld(t, func(t *testing.T, w *World, _ *prices) {
			w.SetScript(func(ctx context.Context, r model.Request) (model.Reply, error) {
				if r.Messages[len(r.Messages)-1].Role == model.RoleUser {
					r.Messages = append(r.Messages[:len(r.Messages):len(r.Messages)], model.Message{Role: model.RoleUser, Content: passing("one")})
				}
				return Obey(ctx, r)
			})
			w.WatchTaskFiles("news", TaskFile("Sum up the news.", "acceptance: It is short.", "report_to: chat:room"))
			w.Wait(time.Hour)
			w.ExpectStatus(taskboard.InReview, "news")
			w.Say(Alice, DM(Alice), "/reopen news Shorter, please")
			assert.Contains(t, w.LastInput(), "1 of 1")
		})
	})
}

func TestStoriesThatShareTheirPagesAddressAreToldApart(t *testing.T) {
	inWorld(t, func(t *testing.T, w *World, _ *prices) {
		const page = "https://town.example/notices"
		assert.Contains(t, inRoom(w, offering(page, "The pool is closed", page, "Main Street is blocked", page, "The pool is closed.")), "2 of 3")
		assert.Contains(t, inRoom(w, offering(page, "The market moves")), "1 of 1")
		assert.Contains(t, inRoom(w, offering(page, "The pool is closed")), "0 of 1")
	})
}

func TestAHeadlineThatComesRoundAgainIsNews(t *testing.T) {
	inWorld(t, func(t *testing.T, w *World, _ *prices) {
		const title = "The bank leaves its rates unchanged"
		assert.Contains(t, inRoom(w, offering("https://a.example/1", title, "https://b.example/1", title)), "1 of 2")
		w.Crash(42 * Day)
		said := inRoom(w, offering("https://b.example/1", title, "https://c.example/2", title))
		assert.Contains(t, said, "1 of 2 are new. Report these, and leave the others out:\n2. ", "the old copy is known by its address")
	})
}

func TestLongOrManyLikeItemsAreEachNewOnce(t *testing.T) {
	inWorld(t, func(t *testing.T, w *World, _ *prices) {
		preamble := strings.Repeat("This alert comes from the monitor. ", 10)
		pairs := []string{"", preamble + "The disk is full.", "", preamble + "The fan is broken."}
		for i := range 120 {
			pairs = append(pairs, "", fmt.Sprint("Disk full on host ", i))
		}
		assert.Contains(t, inRoom(w, offering(pairs...)), "122 of 122")
		assert.Contains(t, inRoom(w, offering(pairs...)), "0 of 122")
	})
}

func TestARoomKeepsItsItemsWhenItsNameIsLearned(t *testing.T) {
	inWorld(t, func(t *testing.T, w *World, _ *prices) {
		inRoom(w, passing("one"))
		execute(w, `INSERT OR REPLACE INTO chat_names VALUES ('chat', 'room', '#news')`)
		assert.Contains(t, inRoom(w, passing("one")), "0 of 1")
	})
}

func execute(w *World, statement string) {
	require.NoError(w.T, w.DB.Write(w.T.Context(), func(tx *store.Tx) error { return tx.Exec(statement) }))
}
