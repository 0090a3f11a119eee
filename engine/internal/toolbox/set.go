package toolbox

import (
	"context"
	"encoding/json"
	"strings"

	"countersign/engine/tool"
	"countersign/store/health"
)

// A Set is a toolset together with what the engine must know about it, so that the engine
// never has to recognise a set by its name. All that it adds to [tool.Set] is optional.
type Set struct {
	tool.Set
	// Default gives the set to agents whose agent.toml lists no tools.
	Default bool
	// Includes names further sets that every agent with this one gets.
	Includes []string
	// RunsCode means that a call can read and write anything in the workspace.
	RunsCode bool
	// QuietWrites means that its Write tools only confirm, so their results hold nothing private.
	QuietWrites bool
	// NoRequests means that its Outward tools have no method or host for a rule to match.
	NoRequests bool

	// Manual reports whether a person may call the tool directly, without an agent.
	Manual func(person, tool string) bool
	// Withheld names the tools that cannot work for an agent as things are set up. Its model is not told of them.
	Withheld func(agent string) []string
	// Note returns a paragraph for the agent's system prompt, or "".
	Note func(agent string) (string, error)
	// Prepare is called before an agent's first real run in each process.
	Prepare func(ctx context.Context, agent string)
	// Try checks that the set can work for an agent that is on trial.
	Try func(ctx context.Context, agent string) []health.Result

	// Prefix is set if a server supplies the tools at run time, and starts each of their names.
	Prefix string
	// Connect brings the tools of such a set up to date. Its error is shown to the model.
	Connect func(context.Context) error
	// Held returns an error for the model if a tool of such a set waits for a person to accept it.
	Held func(tool string) error
}

// Schema returns the JSON Schema of an object with the given properties.
func Schema(properties string, required ...string) json.RawMessage {
	schema := `{"type":"object","properties":{` + properties + `}`
	if len(required) > 0 {
		schema += `,"required":["` + strings.Join(required, `","`) + `"]`
	}
	return json.RawMessage(schema + "}")
}
