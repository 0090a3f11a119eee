// Package results is the feature "results".
//
// This package is not part of the promised API and may change.
package results

// Module is the feature "results".
type Module struct{}

// Name implements [module.Module].
func (Module) Name() string { return "results" }
