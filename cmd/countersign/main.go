// Countersign runs LLM agents unattended, and lets people approve what they do from chat.
package main

import (
	_ "time/tzdata" // for machines without zone files

	"countersign/adapters/rocketchat"
	"countersign/adapters/telegram"
	"countersign/adapters/terminal"
	"countersign/cmd/cli"
)

func main() {
	cli.Main(cli.Channels(telegram.Kind, rocketchat.Kind, terminal.Kind))
}
