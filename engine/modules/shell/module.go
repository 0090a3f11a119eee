// Package shell is the toolset that runs code in the sandbox: commands, and scripts that
// people have approved.
//
// This package is not part of the promised API and may change.
package shell

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"countersign/engine/agent"
	"countersign/engine/commands"
	"countersign/engine/instance"
	"countersign/engine/internal/sandbox"
	"countersign/engine/module"
	"countersign/engine/module/cmdline"
	"countersign/engine/module/page"
	"countersign/store"
	"countersign/store/health"
	"countersign/store/text"
)

// Module is the feature "shell".
type Module struct{}

var _ interface {
	module.Checker
	module.Migrator
	module.Prober
	module.ToolProvider
	module.Adviser
	module.ConsentHolder
	commands.Chatter
	cmdline.Commander
	page.Pager
} = Module{}

// Name implements [module.Module].
func (Module) Name() string { return "shell" }

// Schema implements [module.Migrator].
func (Module) Schema() store.Schema { return schema }

// Checks implements [module.Checker]. It tries the sandbox of each agent that has the toolset, and checks the secrets of scripts.
func (Module) Checks(ctx context.Context, e module.Exam) (results []health.Result) {
	for _, a := range e.Settings.Agents {
		if slices.Contains(a.Tools, toolsetName) {
			results = append(results, checkSandbox(ctx, e.Settings, a))
		}
	}
	if e.DB != nil {
		results = append(results, checkSecrets(e.DB, e.Settings)...)
	}
	return results
}

func checkSandbox(ctx context.Context, settings *instance.Settings, a *agent.Agent) health.Result {
	check, reach := "sandbox:"+a.ID, a.Network.Sandbox
	spec := withNetwork(sandboxOf(settings, a), reach, proxyPolicy(settings, a, reach.Hosts))
	if _, err := os.Stat(spec.Workspace); err != nil {
		spec.Workspace = "" // it is made when it is first needed
	}
	err := sandbox.Probe(ctx, spec)
	var full *sandbox.Unavailable
	if err == nil && spec.Workspace != "" {
		full, _ = errors.AsType[*sandbox.Unavailable](sandbox.CheckRoom(ctx, spec))
	}
	switch broken, known := errors.AsType[*sandbox.Unavailable](err); {
	case known:
		return health.Failure(check, "No command or script can run: "+broken.Cause+".", broken.Remedy)
	case err != nil:
		return health.Failure(check, text.Sentence("the sandbox could not be tried: "+err.Error()), "Mend that, and run doctor again.")
	case full != nil:
		return health.Warning(check, "Commands and scripts cannot write: "+full.Cause+".", full.Remedy)
	case spec.Network:
		return health.Good(check, "It works, and its code reaches all that this machine can, loopback included.")
	case reach.Any():
		return health.Good(check, "It works, and its code reaches only %s.", strings.Join(reach.Hosts, ", "))
	default:
		return health.Good(check, "It works, without a network.")
	}
}
