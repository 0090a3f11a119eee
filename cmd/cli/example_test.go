package cli_test

import (
	"context"
	"encoding/json"
	"os"

	"countersign/adapters/telegram"
	"countersign/adapters/terminal"
	"countersign/cmd/cli"
	"countersign/engine/tool"
)

// A custom build's main lists its adapters and any toolsets of its own.
func Example() {
	host := tool.Set{Name: "host", Tools: []tool.Tool{{
		Name:        "host_name",
		Description: "Return the name of this machine.",
		Schema:      json.RawMessage(`{"type": "object"}`),
		Effect:      tool.Read,
		Run: func(context.Context, tool.Call) (tool.Result, error) {
			name, err := os.Hostname()
			return tool.Result{Text: name}, err
		},
	}}}
	cli.Main(cli.Channels(telegram.Kind, terminal.Kind), cli.Tools(host))
}
