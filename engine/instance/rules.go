package instance

import (
	"fmt"
	"slices"

	"countersign/approvals"
	"countersign/channel/people"
	"countersign/engine/agent"
	"countersign/engine/internal/toolbox"
)

// NamesApprover reports whether some rule names the person, or one of their groups, among its approvers.
func (s *Settings) NamesApprover(p people.Person) bool {
	names := func(rule approvals.Condition) bool { return p.In(rule.Approvers) }
	return slices.ContainsFunc(s.Rules, names) || slices.ContainsFunc(s.Agents, func(a *agent.Agent) bool { return slices.ContainsFunc(a.Rules, names) })
}

// UnmetRules returns a sentence for each rule under which those people can approve no call.
func (s *Settings) UnmetRules(everyone []people.Person) (problems []string) {
	check := func(file string, rules []approvals.Condition, owner *agent.Agent) {
		for _, rule := range rules {
			if why := s.unmet(everyone, rule, owner); why != "" {
				problems = append(problems, fmt.Sprintf("Calls of %s cannot be approved: the rule in %s %s.", rule.Calls(), file, why))
			}
		}
	}
	check("countersign.toml", s.Rules, nil)
	for _, a := range s.Agents {
		check(a.ID+"'s agent.toml", a.Rules, a)
	}
	return slices.Compact(problems)
}

// unmet looks at each tool that a rule covers, under each policy that its calls can fall under. The owner is nil for the instance's rules.
func (s *Settings) unmet(everyone []people.Person, rule approvals.Condition, owner *agent.Agent) string {
	if !rule.Restricts() {
		return ""
	}
	shared := approvals.Layer{Policy: s.Policy, Conditions: s.Rules}
	for _, t := range s.covered(rule) {
		agents := []*agent.Agent{owner}
		if owner == nil {
			agents = slices.DeleteFunc(slices.Clone(s.Agents), func(a *agent.Agent) bool { return a.Draft || !slices.Contains(a.Tools, t.set.Name) })
		}
		askers := slices.DeleteFunc(slices.Clone(everyone), func(p people.Person) bool {
			byHand := owner == nil && t.set.OpenTo(p, t.name)
			return len(p.Accounts) == 0 || !byHand && !slices.ContainsFunc(agents, func(a *agent.Agent) bool { return a.Serves(p.Name) })
		})
		var outlines []approvals.Result
		if owner == nil {
			outlines = append(outlines, rule.Outline(t.name, shared))
		}
		for _, a := range agents {
			outlines = append(outlines, rule.Outline(t.name, shared, approvals.Layer{Policy: a.Policy, Conditions: a.Rules}))
		}
		for _, outline := range outlines {
			if why := outline.Obstacle(everyone, askers); why != "" {
				return why
			}
		}
	}
	return ""
}

type coveredTool struct {
	name string
	set  toolbox.Set
}

// covered returns the tools that a rule is about. For those that only a server knows, the rule's pattern stands in.
func (s *Settings) covered(rule approvals.Condition) (tools []coveredTool) {
	for _, set := range s.Context.Toolsets {
		if set.Prefix != "" && rule.CouldCover(set.Prefix) {
			tools = append(tools, coveredTool{rule.Tool, set})
		}
		for _, t := range set.Tools {
			if rule.Covers(t.Name) {
				tools = append(tools, coveredTool{t.Name, set})
			}
		}
	}
	if tools == nil {
		return []coveredTool{{name: rule.Tool}}
	}
	return tools
}
