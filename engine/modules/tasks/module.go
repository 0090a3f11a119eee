// Package tasks is the toolset with which an agent hands work on, asks, and writes to people. It also
// keeps the board in step with the task files that people write.
//
// No call waits. What an agent asks for becomes a task, its own task waits for that,
// and the result starts a new run, so agents that ask each other cannot deadlock.
//
// This package is not part of the promised API and may change.
package tasks

import "countersign/engine/module"

// Module is the feature "tasks".
type Module struct{}

var _ interface {
	module.ToolProvider
	module.Worker
} = Module{}

// Name implements [module.Module].
func (Module) Name() string { return "tasks" }
