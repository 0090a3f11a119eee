// This is Countersign with one more messenger and one more tool.
package main

import (
	"os"

	"countersign/adapters/telegram"
	"countersign/cmd/cli"

	"example.com/custom/statuspage"
	"example.com/custom/zulip"
)

func main() {
	cli.Main(
		cli.Channels(telegram.Kind),
		cli.Channels(zulip.Kind),
		cli.Tools(statuspage.Set(os.Getenv("STATUS_PAGE_URL"))),
	)
}
