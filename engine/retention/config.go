// Package retention deletes what is too old to keep.
package retention

// Config is the [retention] table.
type Config struct{}

// DefaultConfig returns the defaults.
func DefaultConfig() Config { return Config{} }

// Check refuses impossible values.
func (c Config) Check() error { return nil }
