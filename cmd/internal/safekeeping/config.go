// Package safekeeping makes backups, and restores them.
package safekeeping

// Config is the [backup] table.
type Config struct{}

// DefaultConfig returns the defaults.
func DefaultConfig() Config { return Config{} }

// Check refuses impossible values.
func (c Config) Check() error { return nil }
