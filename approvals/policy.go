package approvals

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"countersign/store"
)

// A Rule says what a tool's calls need.
type Rule string

// The rules.
const (
	Auto       Rule = "auto"
	Approve    Rule = "approve"
	ApproveTwo Rule = "approve:2"
	Deny       Rule = "deny"
)

// UnmarshalText reads a rule in any letter case.
func (r *Rule) UnmarshalText(text []byte) error {
	switch rule := Rule(strings.ToLower(strings.ReplaceAll(string(text), " ", ""))); rule {
	case Auto, Approve, ApproveTwo, Deny:
		*r = rule
	case "approve:1":
		*r = Approve
	default:
		return fmt.Errorf(`%q is not a policy; choose from "auto", "approve", "approve:2" and "deny"`, text)
	}
	return nil
}

// Compare orders rules from the loosest to the strictest.
func (r Rule) Compare(other Rule) int {
	order := []Rule{Auto, Approve, ApproveTwo, Deny}
	return slices.Index(order, r) - slices.Index(order, other)
}

// A Policy is a [policy] table: rules by tool name, in the tool's own spelling or in lower case.
type Policy map[string]Rule

// A Query asks what one call needs.
type Query struct {
	Agent, Tool, Scope string
	// Facts.ReadOnly is what the tool's own settings declare. Conditions override it.
	Facts
	// Default is the tool's own rule. The Instance layer overrides it, and the agent's Own overrides both.
	Default       Rule
	Instance, Own Layer
	// AlwaysApprove, if set, is why the call needs a person even if a rule or a grant would allow it.
	AlwaysApprove string
	// Task is the task whose work the call is, if any.
	Task string
	// Command is set if the call runs a shell command.
	Command Command
	// Parts are the tools that the call runs as its steps.
	Parts []Part

	// doubtNamesNobody leaves out the approvers of a command that the call only may run.
	doubtNamesNobody bool
}

// A Layer is one file's policy. Conditions override the table, and later conditions override earlier ones.
type Layer struct {
	Policy     Policy
	Conditions []Condition
}

// A Result answers a [Query].
type Result struct {
	Rule Rule
	// Why completes "It needs approval because", or says what denies or allows it.
	Why string
	Panel
	// ReadOnly means that the operator has declared that the call changes nothing.
	ReadOnly bool
	// Unmet means that the call is denied only because too few people satisfy the rules of all its steps.
	Unmet bool
	// Repeats is the grant for the identical call that allows it, if any.
	Repeats string

	// repeatable means that such a grant may allow it.
	repeatable bool
	// mayBeDenied means that its command may be one that a rule denies, so a person must look at it every time.
	mayBeDenied bool
	// holdsCommand means that a rule has found its command in the call, among others.
	holdsCommand bool
	// grantable means that a person may choose "Always allow", for calls with that scope.
	grantable bool
	scope     string
	// expireAfter, if set, replaces approvals.expire_after.
	expireAfter time.Duration
}

// Tighten makes the call need a person, whatever a grant says. It never loosens a rule.
func (r Result) Tighten(why string) Result {
	if r.Rule == Auto {
		r.Rule, r.Why = Approve, why
	} else if r.Rule != Deny {
		r.Why += ", and " + why
	}
	r.grantable, r.repeatable, r.Repeats = false, false, ""
	return r
}

// Evaluate applies the policy, and then any grant. A grant turns approve into auto, and
// changes no other rule.
func Evaluate(q store.Querier, query Query) (Result, error) {
	r, err := query.policy().withParts(q, query)
	if err == nil {
		r, err = r.denyIfNobodyDecidesAll(q, query)
	}
	if err != nil {
		return r, err
	}
	if query.AlwaysApprove != "" && (r.Rule == Auto || r.Rule == Approve) {
		r.Rule, r.Why = Approve, query.AlwaysApprove
		return r, nil
	}
	// A grant that one approver gave must not stand in for those whom the policy names.
	r.repeatable = (r.Rule == Auto || r.Rule == Approve) && len(r.Approvers) == 0 && !r.NotRequester && !r.mayBeDenied
	if r.Rule != Approve || !r.repeatable {
		return r, nil
	}
	grant, granted, err := findGrant(q, Grant{Agent: query.Agent, Tool: query.Tool, Scope: r.scope, Task: query.Task})
	r.grantable = !granted
	if granted {
		r.Rule, r.Why = Auto, "grant "+grant.ID+" allows it"
	}
	return r, err
}

// policy applies the default and both layers to the tool itself.
func (q Query) policy() Result {
	r := Result{Rule: q.Default, Why: fmt.Sprintf("%s is %q by default", q.Tool, q.Default), scope: q.Scope}
	if r.ReadOnly = q.isReadOnly(); r.ReadOnly {
		r.Rule, r.Why = Auto, "the operator has declared it read-only"
	}
	r.apply(q, q.Instance, "the policy")
	r.applyBelow(q, q.Own, "the policy of "+q.Agent)
	// Only not_requester = false in the same file lifts it, so an "auto" in another table or file cannot.
	if r.NotRequester && r.Rule == Auto {
		r.Rule, r.Why = Approve, "a rule sets not_requester for "+q.Tool
	}
	return r
}

// isReadOnly returns the last declaration that applies to the call.
func (q Query) isReadOnly() bool {
	readOnly := q.ReadOnly
	for _, c := range slices.Concat(q.Instance.Conditions, q.Own.Conditions) {
		if c.ReadOnly != nil && c.matches(q.Tool, q.Facts) {
			readOnly = *c.ReadOnly
		}
	}
	return readOnly
}

// applyBelow applies a layer that cannot lift the not_requester of the layers before it.
func (r *Result) applyBelow(query Query, layer Layer, whose string) {
	notRequester := r.NotRequester
	r.apply(query, layer, whose)
	r.NotRequester = r.NotRequester || notRequester
}

func (r *Result) apply(query Query, layer Layer, whose string) {
	if rule := cmp.Or(layer.Policy[query.Tool], layer.Policy[strings.ToLower(query.Tool)]); rule != "" {
		r.Rule, r.scope, r.Why = rule, query.Scope, fmt.Sprintf("%s sets %s to %q", whose, query.Tool, rule)
		r.mayBeDenied = false
	}
	for _, c := range layer.Conditions {
		if c.Command != nil && !r.admitsCommand(query, c, whose) {
			continue
		}
		if !c.matches(query.Tool, query.Facts) {
			if !c.matchesFolded(query.Tool, query.Facts) {
				continue
			}
			// It is the same file only on some file systems, so the condition may tighten but not loosen.
			if c.Rule.Compare(r.Rule) <= 0 {
				c.Rule = ""
			}
			if len(r.Approvers) > 0 {
				c.Approvers = nil
			}
			if r.NotRequester {
				c.NotRequester = nil
			}
		}
		if c.Rule != "" {
			// A grant for the whole tool must not cover the calls that a condition singles out.
			r.Rule, r.scope = c.Rule, strings.TrimSpace(query.Scope+c.where())
			r.Why = fmt.Sprintf("%s sets %s to %q%s", whose, query.Tool, c.Rule, c.where())
			r.mayBeDenied = false
		}
		if c.Approvers != nil {
			r.Approvers, r.AlsoApprovers = c.Approvers, nil
		}
		if c.NotRequester != nil {
			r.NotRequester = *c.NotRequester
		}
		r.expireAfter = cmp.Or(c.ExpireAfter, r.expireAfter)
	}
}
