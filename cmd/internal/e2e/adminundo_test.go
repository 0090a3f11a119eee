package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheRunPageListsAndUndoesFileChanges(t *testing.T) {
	const file = "agents/ops/workspace/<b>.md"
	in := start(t, withAgent("ops", `tools = ["files"]`))
	in.writeFile(file, "signed")
	in.order("file_write", map[string]string{"path": "<b>.md", "content": "void"})
	in.carol.telegram().waitForText("Wrote")
	in.settle()

	c := in.visitor()
	undo := func(id string) string {
		c.submit("/undo", "of="+id)
		return c.get("/runs/r1").body
	}
	assert.Contains(t, c.get("/runs/r1").body, "changed <code>&lt;b&gt;.md</code>")
	assert.Contains(t, undo("r1"), "Put back: &lt;b&gt;.md")
	assert.Equal(t, "signed", in.readFile(file))
	assert.Contains(t, undo("r1"), "already as they were")
	assert.Contains(t, c.get("/runs/r1").body, `value="u1"`)
	undo("u1")
	assert.Equal(t, "void", in.readFile(file))
}
