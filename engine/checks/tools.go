package checks

import (
	"context"
	"errors"
	"os"
	"slices"

	"countersign/engine/agent"
	"countersign/engine/internal/sandbox"
	"countersign/engine/internal/searcher"
	"countersign/engine/internal/tools/shell"
	"countersign/engine/search"
	"countersign/store/health"
	"countersign/store/text"
)

// Sandboxes tries the sandbox of each agent that has the toolset shell.
func Sandboxes(ctx context.Context, registry *agent.Registry) (findings []health.Result) {
	for _, a := range registry.Agents {
		if !slices.Contains(a.Tools, shell.Name) {
			continue
		}
		check, spec := "sandbox:"+a.ID, shell.SandboxOf(registry, a)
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
			findings = append(findings, health.Failure(check, "No command or script can run: "+broken.Cause+".", broken.Remedy))
		case err != nil:
			findings = append(findings, health.Failure(check, text.Sentence("the sandbox could not be tried: "+err.Error()), "Mend that, and run doctor again."))
		case full != nil:
			findings = append(findings, health.Warning(check, "Commands and scripts cannot write: "+full.Cause+".", full.Remedy))
		case spec.Network:
			findings = append(findings, health.Good(check, "It works, and its code reaches all that this machine can, loopback included."))
		default:
			findings = append(findings, health.Good(check, "It works, without a network."))
		}
	}
	return findings
}

// Search asks the search provider, if that costs nothing.
func Search(ctx context.Context, c search.Config) []health.Result {
	return searcher.Searcher(c).Checks(ctx)
}
