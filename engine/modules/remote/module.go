// Package remote is the feature "remote".
//
// This package is not part of the promised API and may change.
package remote

// Module is the feature "remote".
type Module struct{}

// Name implements [module.Module].
func (Module) Name() string { return "remote" }
