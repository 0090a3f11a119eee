package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"countersign/engine"
	"countersign/engine/tool"
)

func TestACustomToolsetNeedsANameOfItsOwn(t *testing.T) {
	with := func(name string) error { return checkToolsets(append(engine.Toolsets(), tool.Set{Name: name})) }
	assert.NoError(t, with("status"))
	for _, name := range []string{"", "Status", "mcp:status", "runbook:status"} {
		assert.ErrorContains(t, with(name), "needs a Name", name)
	}
	for _, name := range []string{"files", "security"} {
		assert.ErrorContains(t, with(name), "two toolsets", name)
	}
}
