// Package retention deletes what is too old to keep.
//
// Age alone deletes nothing: each package is asked whether it still needs a row, in the
// transaction that would delete it. A mark of foreign text goes with the last of its text.
// Nothing is deleted from the audit.
package retention

import (
	"time"

	"countersign/channel"
)

const day = 24 * time.Hour

// Config is the [retention] table: how long each sort is kept once it is over.
type Config struct {
	Conversations time.Duration `toml:"conversations"`
	AgentMessages time.Duration `toml:"agent_messages"`
	// Tasks covers proposals too.
	Tasks time.Duration `toml:"tasks"`
	// Deliveries covers cards too.
	Deliveries time.Duration `toml:"deliveries"`
	Trash      time.Duration `toml:"trash"`
}

// DefaultConfig returns the defaults.
func DefaultConfig() Config {
	return Config{Conversations: 180 * day, AgentMessages: 180 * day, Tasks: 180 * day, Deliveries: 30 * day, Trash: 30 * day}
}

// Check refuses impossible values with a [*channel.SettingError].
func (c Config) Check() error {
	for _, s := range []struct {
		key string
		age time.Duration
	}{{"conversations", c.Conversations}, {"agent_messages", c.AgentMessages}, {"tasks", c.Tasks}, {"deliveries", c.Deliveries}, {"trash", c.Trash}} {
		if s.age < day {
			return &channel.SettingError{Key: s.key, Reason: `must be at least "1d", as daily limits and the digest look back that far`}
		}
	}
	return nil
}
