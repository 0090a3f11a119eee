// Package markets is the feature "markets".
//
// This package is not part of the promised API and may change.
package markets

// Module is the feature "markets".
type Module struct{}

// Name implements [module.Module].
func (Module) Name() string { return "markets" }
