package approvals

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"countersign/channel/people"
)

// Outline returns what the layers, in order, demand of the tool's calls that the condition selects. It leaves out
// grants, and the conditions that select other calls of the tool.
func (c Condition) Outline(tool string, layers ...Layer) Result {
	r := Result{Rule: Approve}
	for _, layer := range layers {
		alike := Layer{Policy: layer.Policy}
		for _, each := range layer.Conditions {
			if each.where() == "" || each.where() == c.where() {
				alike.Conditions = append(alike.Conditions, Condition{Tool: each.Tool, Rule: each.Rule, Approvers: each.Approvers, NotRequester: each.NotRequester})
			}
		}
		r.applyBelow(Query{Tool: tool}, alike, "")
	}
	return r
}

// Restricts reports whether the condition asks for more than any one approver.
func (c Condition) Restricts() bool {
	return len(c.Approvers) > 0 || c.Rule == ApproveTwo || c.NotRequester != nil && *c.NotRequester
}

// Calls names the calls that the condition selects.
func (c Condition) Calls() string { return c.Tool + c.where() }

// Obstacle says why no call with that result can be approved, in words that follow "the rule", or returns "".
// The askers are the people who can ask for such a call.
func (r Result) Obstacle(everyone, askers []people.Person) string {
	need := 1
	if r.Rule == ApproveTwo {
		need = 2
	}
	var able []string
	for _, p := range everyone {
		if len(p.Accounts) > 0 && r.Admits(p) {
			able = append(able, p.Name)
		}
	}
	names := "leaves them to the approvers"
	if len(r.Approvers) > 0 {
		names = "names " + strings.Join(r.Approvers, " and ")
	}
	if len(r.AlsoApprovers) > 0 {
		names = "needs " + r.Who()
	}
	anotherAsks := len(askers) == 0 || slices.ContainsFunc(askers, func(p people.Person) bool { return !slices.Contains(able, p.Name) })
	switch {
	case r.Rule == Deny:
	case len(r.Approvers) > 0 && !slices.ContainsFunc(everyone, r.Admits):
		return names + ", but there is no such person"
	case len(able) == 0:
		return names + ", but none of them has an account"
	case len(able) < need:
		return fmt.Sprintf("%s, but it needs two, and only %s has an account", names, able[0])
	case r.NotRequester && len(able) == need && !anotherAsks:
		return fmt.Sprintf("sets not_requester, but only %s can approve, and nobody else may ask", strings.Join(able, " and "))
	}
	return ""
}

// LeftToApprovers returns the policy without the tools for all of whose calls a rule names who decides.
func (p Policy) LeftToApprovers(rules []Condition) Policy {
	left := maps.Clone(p)
	maps.DeleteFunc(left, func(tool string, _ Rule) bool {
		return len(Condition{}.Outline(tool, Layer{Conditions: rules}).Approvers) > 0
	})
	return left
}
