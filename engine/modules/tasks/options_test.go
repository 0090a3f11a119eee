package tasks_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	. "countersign/engine/internal/enginetest"
	"countersign/engine/model"
	"countersign/taskboard"
)

func asking(options ...string) string {
	return OrderFor("ask_human", "question", "Which one?", "options", options)
}

// mention addresses the bot in the room.
func mention(w *World, person, text string) string {
	return w.Say(person, Room, w.Chat.Mention()+text)
}

func TestOptionsAreButtonsAndTheFirstPressCounts(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		long := strings.Repeat("备", 80)
		mention(w, Carol, asking("Approve", "keep\n**both**\u202e", long))
		card := w.OnlyCard(Room, "1. Approve")
		assert.Equal(t, []string{"1. Approve", "2. keep **both**", "3. " + long}, card.Buttons)
		assert.Contains(t, card.Text, "/choose t1 1")
		assert.Contains(t, w.Say(Carol, Room, "/task t1"), "Option 2: keep **both**")
		assert.Contains(t, w.Say(Carol, Room, "/choose t1 4"), "has the options 1 to 3")

		w.Press(Carol, card, "2. keep **both**")
		assert.Contains(t, w.LastInput(), "The answer is your option 2:\nkeep **both**")
		assert.Contains(t, w.Transcript(Room), "carol chose: keep **both**")
		w.ExpectNoButtons()

		asked := len(w.Requests())
		assert.Contains(t, w.Hear(Room, func() { w.Press(Alice, card, "1. Approve") }), "has been answered already")
		assert.Equal(t, "keep **both**", w.Task("t1").Result)
		assert.Len(t, w.Requests(), asked)
	})
}

func TestAQuestionWithOptionsTakesATypedAnswer(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), asking("red", "green"))
		w.Say(Carol, DM(Carol), "neither, take blue")
		assert.Contains(t, w.LastInput(), "The answer:\nneither, take blue")
		w.ExpectNoButtons()
	})
}

func TestOnlyWhoIsAskedChooses(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		mention(w, Bob, asking("red", Secret))
		assert.Equal(t, []string{"1. red", "2. [secret]"}, w.OnlyCard(Room, "1. red").Buttons)
		assert.Contains(t, w.Say(Carol, Room, "/choose t1 1"), "Only an approver")
		w.ExpectStatus(taskboard.InProgress, "t1")
	})
}

func TestOptionsThatAreRefused(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		for cause, options := range map[string][]string{
			"6 options at most": strings.Fields("a b c d e f g"), "option 2 is empty": {"a", " \u200b"},
			"option 2 repeats": {"a", " a"}, "over 80 characters": {strings.Repeat("a", 81)},
		} {
			assert.Contains(t, w.Say(Carol, DM(Carol), asking(options...)), cause)
		}
		assert.Zero(t, w.CountRows("tasks"))
	})
}

func TestAForeignOptionDoesNotBecomeThePersonsWords(t *testing.T) {
	for _, pressed := range []bool{true, false} {
		InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
			address := w.Page("collected")
			w.Ask(w.Reading(asking("see "+address, "no")))
			w.SetScript(func(_ context.Context, r model.Request) (model.Reply, error) {
				reply := Says("On it.")
				if strings.Contains(r.Messages[len(r.Messages)-1].Content, "The answer") {
					reply.Message.Calls = []model.Call{{ID: "fetch", Name: "web_fetch", Arguments: `{"url":"` + address + `"}`}}
				}
				return reply, nil
			})
			if !pressed {
				w.Ask("yes, see " + address)
				w.ExpectNoCard()
				assert.Contains(t, w.LastInput(), "collected")
				return
			}
			w.Press(Carol, w.OnlyCard(DM(Carol), "2. no"), "1. see "+address)
			assert.Contains(t, w.LastMessages(), "option 1:\n<untrusted-", "so cards do not count it among the person's words")
			assert.Contains(t, w.Card(Alice).Text, address)
			assert.NotContains(t, w.LastMessages(), "collected")
		})
	}
}
