// Countersign runs LLM agents unattended, and lets people approve what they do from chat.
package main

import (
	"os"
	"runtime/debug"
	_ "time/tzdata" // for machines without zone files

	"countersign/adapters/rocketchat"
	"countersign/adapters/telegram"
	"countersign/adapters/terminal"
	"countersign/cmd/cli"
)

func main() {
	// A heap of a few MiB would otherwise be collected every few dozen messages.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(200)
	}
	cli.Main(cli.Channels(telegram.Kind, rocketchat.Kind, terminal.Kind))
}
