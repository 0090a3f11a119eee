// Package websearch is the tool web_search.
package websearch

import (
	"context"
	"encoding/json"
	"errors"

	"countersign/engine/agent"
	"countersign/engine/tool"
)

// Name is the tool's.
const Name = "web_search"

// Offered reports whether the model is told of the tool.
func Offered(_ *agent.Roster, _ *agent.Agent) bool { return false }

// Tool returns web_search.
func Tool() tool.Tool {
	return tool.Tool{Name: Name, Schema: json.RawMessage(`{}`), Effect: tool.Outward, Run: func(context.Context, tool.Call) (tool.Result, error) { return tool.Result{}, errors.ErrUnsupported }}
}
