// Package relay carries messages between the adapters and everything behind them.
//
// An event is handled in the transaction that records it, so it takes effect exactly
// once. A message is an outbox row that commits with its cause; it ends as delivered
// (we hold a message id), failed or unknown, and the last two reach a person. A channel
// is judged by progress, and its faults are announced on the others.
//
// An [Outbox] writes rows and needs no adapter, so the CLI uses it too. A [Conn] moves
// one channel's rows and events, and [Outbox.Monitor] watches over all of them.
//
// This package is not part of the promised API and may change.
package relay

import (
	"embed"
	"slices"
	"time"

	"countersign/store/text"
)

// Schema is the package's tables.
//
//go:embed migrations
var Schema embed.FS

// Config is the [delivery] table.
type Config struct {
	// Grace is how long a fault is retried before it is announced.
	Grace time.Duration `toml:"grace"`
	// Fallback is the order in which a person's channels are tried.
	Fallback []string `toml:"fallback"`
	// Notify is where nudges and health go. Empty means the approvers' direct chats.
	Notify []Address `toml:"notify"`

	// Channels names every configured channel, in the file's order.
	Channels []string `toml:"-"`
	// QuietHours are by person. In them, cards and notices make no sound. They are read in the
	// person's entry of Zones, or else in Zone.
	QuietHours map[string]text.Hours     `toml:"-" json:"-"`
	Zones      map[string]*time.Location `toml:"-" json:"-"`
	Zone       *time.Location            `toml:"-" json:"-"`
}

// DefaultConfig returns the defaults. Fallback is left to be filled with all channels.
func DefaultConfig() Config { return Config{Grace: time.Minute} }

// preference returns every channel, those of Fallback first.
func (c Config) preference() []string {
	order := slices.Clone(c.Fallback)
	for _, name := range c.Channels {
		if !slices.Contains(order, name) {
			order = append(order, name)
		}
	}
	return order
}
