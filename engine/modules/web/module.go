// Package web is the toolset with which an agent reads pages and calls HTTP services.
//
// No connection goes to a non-public address unless the agent's allow_hosts lists its
// host. A connection carries one request, so none is shared between agents and none is
// retried. What a server says reaches the model only in a result that names its source,
// never in an error.
//
// This package is not part of the promised API and may change.
package web

import "countersign/engine/module"

// Module is the feature "web".
type Module struct{}

var _ interface {
	module.Configurable
	module.Prober
	module.ToolProvider
	module.Adviser
} = Module{}

// Name implements [module.Module].
func (Module) Name() string { return "web" }
