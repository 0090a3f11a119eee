package engine_test

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"

	"countersign/engine"
	"countersign/engine/internal/toolbox"
	"countersign/engine/tool"
)

func TestACustomToolsetNeedsANameOfItsOwn(t *testing.T) {
	with := func(name string) error { return engine.CheckToolsets(modules, []tool.Set{{Name: name}}) }
	assert.NoError(t, with("status"))
	for _, name := range []string{"", "Status", "mcp:status", "runbook:status"} {
		assert.ErrorContains(t, with(name), "needs a Name", name)
	}
	for _, name := range []string{"files", "security"} {
		assert.ErrorContains(t, with(name), "two toolsets", name)
	}
}

func TestEachFaultOfACustomToolIsNamed(t *testing.T) {
	with := func(change func(*tool.Tool)) error {
		post := tool.Tool{Name: "status_post", Schema: json.RawMessage(`{"type":"object"}`), Effect: tool.Outward,
			Run: func(context.Context, tool.Call) (tool.Result, error) { return tool.Result{}, nil }}
		change(&post)
		return engine.CheckToolsets(modules, []tool.Set{{Name: "status", Tools: []tool.Tool{post}}})
	}
	assert.NoError(t, with(func(*tool.Tool) {}))
	for cause, change := range map[string]func(*tool.Tool){
		`the toolsets "files" and "status" both have a tool named File_read`: func(t *tool.Tool) { t.Name = "File_read" },
		"needs a Run function":         func(t *tool.Tool) { t.Run = nil },
		"needs an Effect":              func(t *tool.Tool) { t.Effect = "" },
		"is faulty: invalid character": func(t *tool.Tool) { t.Schema = json.RawMessage(`{"type":"object",}`) },
		"at '/type'":                   func(t *tool.Tool) { t.Schema = json.RawMessage(`{"type":"objekt"}`) },
	} {
		assert.ErrorContains(t, with(change), cause)
	}
}

func TestTheBuiltInSchemasCompile(t *testing.T) {
	for _, set := range modules.Toolsets(nil, nil) {
		for _, each := range set.Tools {
			assert.NoError(t, toolbox.CheckSchema(each.Schema), each.Name)
		}
	}
}
