package budget

import (
	"math"

	"countersign/channel"
)

const maxDailyUSD = 1e6

// Config is the [budget] table.
type Config struct {
	DailyUSD float64 `toml:"daily_usd"`
}

// DefaultConfig returns the defaults.
func DefaultConfig() Config { return Config{DailyUSD: 5} }

// Check refuses an impossible limit with a [*channel.SettingError].
func (c Config) Check() error {
	if math.IsNaN(c.DailyUSD) || c.DailyUSD < 1e-6 || c.DailyUSD > maxDailyUSD {
		return &channel.SettingError{Key: "daily_usd", Reason: "must be dollars above zero, and at most 1000000; to stop all work, use pause"}
	}
	return nil
}
