// Package liveness tells the outside whether the service is working.
package liveness

// Config is the [heartbeat] table.
type Config struct{}

// DefaultConfig returns the defaults.
func DefaultConfig() Config { return Config{} }

// Check refuses impossible values.
func (c Config) Check() error { return nil }
