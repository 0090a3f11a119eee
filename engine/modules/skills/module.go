// Package skills lets agents propose and share skills, and lets people list and remove them.
// Reading a skill into a prompt, and holding an agent to its limits, is the core's work.
package skills

import (
	"cmp"
	"context"

	"countersign/engine/instance"
	"countersign/engine/internal/skill"
	"countersign/engine/module"
	"countersign/engine/tool"
	"countersign/store/health"
)

// Module is the feature "skills".
type Module struct{}

// Name implements [module.Module].
func (Module) Name() string { return "skills" }

// Toolsets implements [module.ToolProvider]. It adds its tools to the toolset "memory".
func (Module) Toolsets(h *module.Host, _ instance.Tables) []module.Toolset {
	return []module.Toolset{{Set: tool.Set{Name: "memory", Tools: tools(h)}}}
}

// Checks implements [module.Checker]. It reads every skill.
func (Module) Checks(_ context.Context, e module.Exam) []health.Result {
	var findings []health.Result
	for _, s := range skill.All(&e.Settings.Registry, e.Settings.Context.Toolsets) {
		f := health.Good("skill:"+cmp.Or(s.Agent, "shared")+"/"+s.Name, "It is valid.")
		if s.Problem != "" {
			f = health.Failure(f.Check, s.Dir+": "+s.Problem, "Correct or remove it. Until then no agent is offered it.")
		}
		findings = append(findings, f)
	}
	return findings
}
