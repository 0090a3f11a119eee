// Package approvals records what an agent asked to do and what a person answered.
//
// A proposal freezes one call, and leaves the pending state once:
//
//	pending → approved → running → done | failed | unknown
//	        → rejected | expired | withdrawn
//
// Each step is a compare-and-set that commits with its audit row and the rewriting of
// every copy of the card. The card is only a view; the row is the record.
package approvals

import (
	"embed"
	"time"

	"countersign/channel/relay"
	"countersign/store"
)

// Schema is the package's tables.
//
//go:embed migrations
var Schema embed.FS

// Topic is woken when a proposal has been staged, and so may be the next to expire.
const Topic store.Topic = "approvals"

// Config is the [approvals] table.
type Config struct {
	// Channels are those on which each approver gets a card.
	Channels    []string      `toml:"channels"`
	ExpireAfter time.Duration `toml:"expire_after"`

	// Zone is the time zone of the times on cards.
	Zone *time.Location `toml:"-"`
}

// DefaultConfig returns the defaults. Channels is left to be filled with all channels.
func DefaultConfig() Config { return Config{ExpireAfter: 24 * time.Hour, Zone: time.UTC} }

// A Book keeps proposals and their cards in step, in the caller's transaction.
type Book struct {
	outbox *relay.Outbox
	config func() Config
}

// NewBook returns a Book that reads its settings from config each time.
func NewBook(outbox *relay.Outbox, config func() Config) *Book {
	return &Book{outbox: outbox, config: config}
}
