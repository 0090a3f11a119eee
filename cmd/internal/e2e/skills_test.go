package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"countersign/engine/model/modeltest"
)

func TestASkillIsLearntApprovedUsedAndRemoved(t *testing.T) {
	in := start(t)
	in.model.Respond(func(r modeltest.Request) modeltest.Response {
		switch last := r.Last().Content; {
		case strings.Contains(last, "Load skill_propose"):
			return modeltest.CallTool("skill_propose", map[string]any{
				"task": "ship", "name": "shipping", "description": "Use to ship.", "steps": []string{"Tag the walrus."}, "result": []string{"Name the tag."},
			})
		case strings.HasSuffix(last, "ship again"):
			return modeltest.CallTool("load", map[string]string{"name": "skill:shipping"})
		}
		return echo(r)
	})
	in.writeFile("tasks/ship.md", "---\nassignee: ops\nacceptance: it is tagged\n---\nShip it.")
	chat := in.alice.telegram()
	waitFor(t, "the review", func() bool { return strings.Contains(in.cli("task", "list"), "in_review") })
	chat.say("/accept ship")
	chat.waitForText("Accepted task")
	chat.say("/learn ship")
	chat.waitForText("Add the skill shipping")
	assert.JSONEq(t, "[]", in.cli("skills", "list", "--json"))
	page := in.visitor("alice")
	assert.Contains(t, page.get("/proposals/p1").body, `/runs/r1">r1</a>`)

	in.cli("approvals", "approve", "p1")
	chat.waitForText("Approved and done")
	assert.Contains(t, in.readFile("agents/ops/skills/shipping/SKILL.md"), "1. Tag the walrus.")
	in.bob.rocketchat().say("ship again")
	in.bob.rocketchat().waitForText("Tag the walrus.")

	in.writeFile("skills/broken/SKILL.md", "no front matter")
	chat.say("/skills")
	chat.waitForText("left out: it has no front matter")
	assert.Contains(t, in.cli("skills", "list"), "Left out: it has no front matter")
	assert.Contains(t, page.get("/agents/ops/skills").body, "Tag the walrus.")
	assert.Contains(t, in.cli("skills", "show", "ops/shipping"), "Tag the walrus.")
	assert.Contains(t, page.doctor(), "skill:shared/broken")
	assert.Contains(t, in.cliError("skills", "rm", "broken", "--as", "carol"), "only an approver")
	in.cli("skills", "rm", "broken")
	page.submit("/skills", "skill=ops/shipping&confirm=remove")
	assert.JSONEq(t, "[]", in.cli("skills", "list", "--json"))
	assert.Len(t, in.audited("skill.removed"), 2)
}
