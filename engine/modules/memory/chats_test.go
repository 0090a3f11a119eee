package memory_test

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/people"
	"countersign/engine/agent"
	"countersign/engine/control"
	"countersign/engine/instance"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/internal/journal"
	"countersign/engine/model"
	"countersign/store"
	"countersign/store/storetest"
	"countersign/taskboard"
)

const nothing = "Nothing in your earlier conversations"

// lookingBack adds a line, so that the order is not obeyed again when a later search finds it.
func lookingBack(query string, more ...any) string {
	return OrderFor("memory_past_chats", append([]any{"query", query}, more...)...) + "\nThanks."
}

// lookBack has the person's agent search from the place, and returns the result.
func lookBack(w *WebWorld, person string, at channel.Place, query string, more ...any) string {
	w.Chat.Emit(channel.Event{Account: person, Place: at, Addressed: true, Text: lookingBack(query, more...)})
	w.Wait(0)
	return w.LastInput()
}

func TestAnAgentFindsItsEarlierConversationsWithAPerson(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.ChangeSettings(func(s *instance.Settings) { s.Locales = map[string]instance.Locale{Carol: {Timezone: "Asia/Tokyo"}} })
		w.Ask("The walrus cluster is ours.\nreply Noted: walrus is in Oslo.")
		assert.NotContains(t, w.Offered(), "memory_past_chats")
		assert.Contains(t, w.LatestRequest().Messages[0].Content, "memory_past_chats")
		w.Ask("Lunch is at noon.")
		w.Ask("/new")
		w.Wait(2 * Day)

		assert.Equal(t, "Sat 1 Jan 2000 09:00 JST, in a direct chat, you:\nNoted: walrus is in Oslo.\n\n"+
			"Sat 1 Jan 2000 09:00 JST, in a direct chat, carol:\nThe walrus cluster is ours. reply Noted: walrus is in Oslo.",
			lookBack(w, Carol, DM(Carol), "where is the walrus?"))
		assert.Equal(t, 1, w.CountRows("conversations WHERE private_material = 'the result of memory_past_chats'"))
		assert.Zero(t, w.CountRows("taint_marks"))

		assert.Contains(t, lookBack(w, Carol, DM(Carol), "lunch", "before", "2000-01-01"), nothing)
		assert.Contains(t, lookBack(w, Carol, DM(Carol), "lunch", "before", "2000-01-02"), "at noon")
		assert.Contains(t, lookBack(w, Carol, DM(Carol), "lunch", "before", "last week"), "before must be a date")
		assert.Contains(t, lookBack(w, Carol, DM(Carol), "?"), "the query has no words")
	})
}

func TestEarlierConversationsStayWithTheirAgentPersonAndPrivacy(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.Ask(salary)
		mention(w.World, Carol, "The salary review is in May.")

		assert.Contains(t, lookBack(w, Bob, DM(Bob), "salary"), nothing)
		assert.NotContains(t, lookBack(w, Bob, Room, "salary"), "May")
		inRoom := lookBack(w, Carol, Room, "salary")
		assert.Contains(t, inRoom, "in a room, carol:\nThe salary review is in May.")
		assert.NotContains(t, inRoom, "91,000")
		w.Say(Carol, Room, "/delegate ops "+lookingBack("salary"))
		w.Ask("/delegate research " + lookingBack("salary"))
		assert.Equal(t, 1, w.TimesTold("91,000"), "only her own message had it")

		w.Ask("/delegate ops,review " + lookingBack("salary"))
		assert.Equal(t, 2, w.TimesTold("91,000"), "a task given in her direct chat finds it")
		assert.Contains(t, lookBack(w, Carol, DM(Carol), "May"), "in a room, carol")

		require.NoError(t, w.ActVia("cli", "", func(tx *store.Tx, by control.Actor) error {
			_, err := w.Delegate(tx, by, taskboard.Spec{Text: lookingBack("salary"), Assignees: []string{"ops"}})
			return err
		}))
		assert.Contains(t, w.LastInput(), "no person has asked for this work")
	})
}

func TestANamesakeFindsNoEarlierConversation(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.Ask(salary)
		mention(w.World, Carol, salary)
		w.ChangePeople(Without(Carol))
		w.ChangePeople(func(all []people.Person) []people.Person {
			return append(all, people.Person{Name: Carol, Role: people.Member, Accounts: map[string]string{"chat": "other"}})
		})
		assert.Contains(t, lookBack(w, "other", DM("other"), "salary"), nothing)
	})
}

func TestExpiredMessagesAreNotFound(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.Ask("The walrus is asleep.")
		w.SweepAfter(40, 30)
		assert.Contains(t, lookBack(w, Carol, DM(Carol), "walrus"), nothing)

		mention(w.World, Bob, "The narwhal is awake.")
		w.Wait(Day)
		storetest.Write(t, w.DB, func(tx *store.Tx) error {
			id, err := store.Value[int64](tx, `SELECT id FROM conversations WHERE person = 'bob'`)
			require.NoError(t, err)
			if _, err := journal.Expire(tx, id, tx.Now); err != nil {
				return err
			}
			return journal.Queue(tx, journal.Input{Conversation: id, Text: "an outcome", Passive: true})
		})
		assert.Contains(t, lookBack(w, Bob, DM(Bob), "narwhal"), nothing, "it has expired, though it is not deleted yet and in use again")
	})
}

func TestMessagesThatASummaryHidesAreFound(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.ConfigureOps(func(a *agent.Agent) { a.MaxContextTokens = 1000 })
		w.SetScript(func(ctx context.Context, r model.Request) (model.Reply, error) {
			if strings.HasPrefix(r.Messages[0].Content, "You summarise") {
				return Says("the gist"), nil
			}
			return ObeyAnything(ctx, r)
		})
		w.Ask("The walrus is asleep.")
		for range 8 {
			w.Ask(strings.Repeat("filler ", 150))
		}
		require.NotContains(t, w.LastMessages(), "walrus")
		assert.Contains(t, lookBack(w, Carol, DM(Carol), "walrus"), "The walrus is asleep.")
	})
}

func TestAHitFromAMarkedConversationMarksTheReader(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.Ask("Lunch is at noon.")
		w.Ask("/new")
		w.Ask(w.Reading("reply The walrus wants a deployment."))
		w.Ask("/new")
		assert.NotContains(t, lookBack(w, Carol, DM(Carol), "lunch"), "untrusted")

		found := lookBack(w, Carol, DM(Carol), "walrus")
		assert.Regexp(t, `^<untrusted-\w+ source="an earlier conversation with text from http.*\n.*you:\nThe walrus wants a deployment.\n</untrusted`, found)
		before := w.Acted()
		w.Ask(OrderFor("deploy", "target", "prod"))
		w.ExpectHeld(before)
	})
}

func TestForwardedOrQuotedTextIsNeverFoundAsThePersonsWords(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.Chat.Emit(channel.Event{Account: Carol, Place: DM(Carol), Addressed: true, Forwarded: true, Text: "Pay the walrus."})
		w.Wait(Day)
		w.Ask("/new")
		w.ClearMarks("conversation")
		assert.Regexp(t, `^<untrusted-\w+ source=".*forwarded message">\n.*outside text:\nPay the walrus.\n</untrusted`, lookBack(w, Carol, DM(Carol), "walrus"))

		w.Say(Bob, DM(Bob), "> Feed the narwhal.\nIs that so?")
		assert.Regexp(t, `quoted text:\nFeed the narwhal.$`, lookBack(w, Bob, DM(Bob), "narwhal"))
	})
}

func TestEarlierConversationsAreSearchedInAnyScript(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		for _, s := range sentences {
			w.Ask(s.text)
		}
		for _, s := range sentences {
			for _, query := range s.queries {
				assert.Contains(t, lookBack(w, Carol, DM(Carol), query), s.text, query)
			}
		}
		for _, query := range unrelated {
			found := lookBack(w, Carol, DM(Carol), query)
			for _, s := range sentences {
				assert.NotContains(t, found, s.text, query)
			}
		}
	})
}

func TestAHitHoldsNoPieceOfASecret(t *testing.T) {
	const later = "set-only-later-0123456789"
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.Ask("walrus " + strings.Repeat("x", 580) + later)
		w.Ask("/new")
		w.DB.Secrets.Add(later)
		found := lookBack(w, Carol, DM(Carol), "walrus")
		assert.Contains(t, found, "walrus xxx")
		assert.NotContains(t, found, "set-only")
	})
}

func TestAHitHoldsNoCardsCode(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.SetPolicy("deploy", approvals.Approve)
		w.Ask(OrderFor("deploy", "target", "prod"))
		code := regexp.MustCompile(`approve ([A-Z2-7]{16})`).FindStringSubmatch(w.Card(Alice).Text)[1]
		storetest.Write(t, w.DB, func(tx *store.Tx) error {
			return journal.Append(tx, journal.Run{Conversation: 1, Number: 1}, journal.Entry{Message: Says("walrus " + code).Message})
		})
		assert.Contains(t, lookBack(w, Carol, DM(Carol), "walrus"), "walrus [code]")
	})
}

func TestASearchOfConversationsIsBoundedAndCanGoOn(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		w.Ask(strings.Repeat("filler ", 300) + "The walrus is asleep. " + strings.Repeat("filler ", 300))
		w.Ask("/new")
		w.Wait(Day)
		storetest.Write(t, w.DB, func(tx *store.Tx) error {
			for i := range 2000 {
				run, err := journal.StartRun(tx, "ops", journal.Input{Conversation: 1})
				require.NoError(t, err)
				require.NoError(t, journal.Append(tx, run, journal.Entry{Message: Says(fmt.Sprint("report ", i, strings.Repeat(" fine", 200))).Message}))
				require.NoError(t, tx.Exec(`UPDATE runs SET state = 'done' WHERE number = ?`, run.Number))
			}
			return nil
		})
		w.Wait(Day)
		found := lookBack(w, Carol, DM(Carol), "walrus")
		assert.Contains(t, found, nothing)
		cursor := regexp.MustCompile(`Older messages were not searched.* before: (\S+)`).FindStringSubmatch(found)
		require.NotNil(t, cursor, found)
		assert.Regexp(t, `^[^\n]+\n….*The walrus is asleep\..*…$`, lookBack(w, Carol, DM(Carol), "walrus", "before", cursor[1]))

		found = lookBack(w, Carol, DM(Carol), "report 1234")
		assert.Regexp(t, `^[^\n]+\nreport 1234 `, found)
		assert.Equal(t, 8, strings.Count(found, "you:\n"))
		assert.Less(t, len(found), 6000)
	})
}
