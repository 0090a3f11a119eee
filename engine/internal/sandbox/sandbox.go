// Package sandbox runs code outside our process.
package sandbox

// Limits is a [limits.sandbox] table.
type Limits struct{}

// DefaultLimits returns the defaults.
func DefaultLimits() Limits { return Limits{} }

// Check returns a [*channel.SettingError] whose key starts with "sandbox.".
func (l Limits) Check() error { return nil }
