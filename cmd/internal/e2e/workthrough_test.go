package e2e

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/stretchr/testify/require"

	"countersign/engine/model"
	"countersign/engine/model/modeltest"
)

// A step is a call of the model, and a part of the result that it expects.
type step struct {
	tool string
	// An argument "ref" is the name of a control on the last page that the browser has read.
	args map[string]any
	want string
}

// workThrough has carol delegate a task, in which the model takes the steps in order. Alice approves each card. It returns their texts.
func (in *instance) workThrough(steps ...step) (cards []string) {
	in.t.Helper()
	var mu sync.Mutex
	var results []string
	isOver := func() bool {
		last := len(results) - 1
		return last >= len(steps)-1 || last >= 0 && !strings.Contains(results[last], steps[last].want)
	}
	in.model.Respond(func(r modeltest.Request) modeltest.Response {
		mu.Lock()
		defer mu.Unlock()
		if last := r.Last(); strings.HasPrefix(last.Content, "Staged as") {
			return modeltest.Say("")
		} else if last.Role == model.RoleTool {
			results = append(results, last.Content)
			in.t.Log(last.Content)
		}
		if isOver() {
			return modeltest.Say("Finished.")
		}
		next := steps[len(results)]
		args := maps.Clone(next.args)
		for _, result := range results {
			if ref := regexp.MustCompile(`\[(e\d+) \w+ "` + regexp.QuoteMeta(fmt.Sprint(next.args["ref"])) + `"`).FindStringSubmatch(result); ref != nil {
				args["ref"] = ref[1]
			}
		}
		return modeltest.CallTool(next.tool, args)
	})
	room, phone := in.carol.inRocketchat(in.rc.Room()), in.alice.telegram()
	room.say("!delegate @new:ops work on shop")
	pressed := map[string]bool{}
	waitFor(in.t, "the steps to end", func() bool {
		for _, card := range phone.cards() {
			if !pressed[card.Ref.ID] {
				pressed[card.Ref.ID], cards = true, append(cards, card.Text)
				phone.press(card, "Approve")
			}
		}
		mu.Lock()
		defer mu.Unlock()
		return isOver()
	})
	waitFor(in.t, "the task to end", func() bool {
		return !slices.ContainsFunc(cliJSON[[]task](in, "task", "list"), func(t task) bool { return t.Status != "done" })
	})
	in.settle()
	for i, each := range steps {
		require.Contains(in.t, results[i], each.want, "%s %v", each.tool, each.args)
	}
	return cards
}
