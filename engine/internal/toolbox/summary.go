package toolbox

import (
	"context"
	"os"

	"countersign/engine/tool"
	"countersign/store/text"
)

// Summary returns the Plan of a tool that has only to be put into words, such as "Ask $agent: $question".
// Each $NAME stands for the start of that argument, if it is a text.
func Summary(format string) func(context.Context, tool.Call) (tool.Plan, error) {
	return tool.WithArgs(func(_ context.Context, call tool.Call, args map[string]any) (tool.Plan, error) {
		return tool.Plan{Summary: text.Line(os.Expand(format, func(name string) string {
			value, _ := args[name].(string)
			return call.Scrubber.Scrub(value) // a secret that is cut short could no longer be masked
		}), 200)}, nil
	})
}
