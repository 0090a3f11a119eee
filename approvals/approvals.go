// Package approvals records what an agent asked to do and what a person answered.
//
// A proposal freezes one call, and leaves the pending state once:
//
//	pending → approved → running → done | failed | unknown
//	        → rejected | expired | withdrawn
//
// Each step is a compare-and-set that commits with its audit row and the rewriting of
// every copy of the card. The card is only a view; the row is the record.
//
// This package is not part of the promised API and may change.
package approvals

import (
	"embed"
	"time"

	"countersign/channel"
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
	// MaxOpen is how many pending proposals an agent can have.
	MaxOpen int `toml:"max_open"`
	// EscalateAfter is how long only those on call get a card, before the other approvers do.
	EscalateAfter time.Duration `toml:"escalate_after"`

	// Zone is the time zone of the times on cards.
	Zone *time.Location `toml:"-"`
}

// DefaultConfig returns the defaults. Channels is left to be filled with all channels.
func DefaultConfig() Config {
	return Config{ExpireAfter: 24 * time.Hour, MaxOpen: 20, EscalateAfter: 15 * time.Minute, Zone: time.UTC}
}

// Check refuses impossible values with a [*channel.SettingError].
func (c Config) Check() error {
	if c.MaxOpen < 1 || c.MaxOpen > 1000 {
		return &channel.SettingError{Key: "max_open", Reason: "must be from 1 to 1000"}
	}
	return nil
}

// A Service changes proposals and updates their cards, in the caller's transaction.
type Service struct {
	outbox *relay.Outbox
	config func() Config
}

// NewService returns a Service that reads its settings from config each time.
func NewService(outbox *relay.Outbox, config func() Config) *Service {
	return &Service{outbox: outbox, config: config}
}
