// Package sql is the feature "sql".
//
// This package is not part of the promised API and may change.
package sql

// Module is the feature "sql".
type Module struct{}

// Name implements [module.Module].
func (Module) Name() string { return "sql" }
