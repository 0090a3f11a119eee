package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"countersign/engine/model/modeltest"
)

func TestPeopleReadCorrectAndDeleteWhatAnAgentRemembers(t *testing.T) {
	in := start(t)
	in.model.Respond(modeltest.Sequence(modeltest.CallTool("memory_save", map[string]string{"key": "Backups", "text": "They run on walrus."}), modeltest.Say("noted")))
	in.writeFile("tasks/note.md", "---\nassignee: ops\n---\nRemember this.")
	waitFor(t, "the task to end", func() bool { return strings.Contains(in.cli("task", "list", "--all"), "done") })
	in.model.Respond(echo)
	shownWith := func(question string) string {
		in.bob.telegram().say(question)
		in.bob.telegram().waitForText("Re: ")
		in.bob.telegram().waitForText(question)
		requests := in.model.Requests()
		return string(requests[len(requests)-1].Body)
	}
	assert.Contains(t, shownWith("where is the backup"), "walrus")
	assert.Contains(t, in.cli("memory", "list", "--search", `"backup*`), "walrus")

	assert.Contains(t, in.cliError("memory", "forget", "ops", "backups", "--as", "carol"), "only an approver")
	assert.Contains(t, in.cliError("memory", "set", "opps", "a", "b"), "did you mean")
	in.cli("memory", "set", "ops", "backups", "They run on heron.")
	page := in.visitor("alice")
	page.submit("/memory", "agent=ops&key=backups&seen=1&action=save&text=typed+over+a+stale+page")
	refused := page.get("/agents/ops/memory").body
	assert.Contains(t, refused, "They run on heron.")
	assert.Contains(t, refused, "typed over a stale page")
	page.submit("/memory", "agent=ops&key=backups&seen=2&action=save&text=They+run+on+otter.")
	assert.Contains(t, in.cli("memory", "show", "ops", "backups"), "otter")
	shown := shownWith("and the backup today")
	assert.Contains(t, shown, "otter")
	assert.NotContains(t, shown, "walrus")

	page.submit("/memory", "agent=ops&key=backups&seen=3&confirm=forget")
	assert.NotContains(t, shownWith("any backup left"), "otter")
	assert.JSONEq(t, "[]", in.cli("memory", "list", "--json"))
	assert.Len(t, in.audited("memory.saved"), 3)
}

func TestALongChatIsSummarisedByTheCheaperModel(t *testing.T) {
	in := start(t, withAgent("ops", "max_context_tokens = 2500", set("summary_model", "cheap/model")))
	in.model.Respond(func(r modeltest.Request) modeltest.Response {
		if r.Model == "cheap/model" {
			return modeltest.Say("the gist")
		}
		return modeltest.Say("answered " + r.Last().Content[len(r.Last().Content)-6:])
	})
	for turn := range 4 {
		in.carol.telegram().say(fmt.Sprint(strings.Repeat("chatter ", 100), "turn ", turn))
		in.carol.telegram().waitForText(fmt.Sprint("answered turn ", turn))
	}
	requests := in.model.Requests()
	last := string(requests[len(requests)-1].Body)
	assert.Contains(t, last, "the gist")
	assert.NotContains(t, last, "turn 0")
	assert.Len(t, in.audited("conversation.compacted"), 1)
}
