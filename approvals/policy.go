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
	Facts
	// Default is the tool's own rule. Instance overrides it, and Own, the agent's, both.
	Default       Rule
	Instance, Own Layer
	// AlwaysApprove, if set, is why only a denial overrides the need for a person.
	AlwaysApprove string
}

// A Layer is one file's policy. Its conditions override its table, and later ones earlier ones.
type Layer struct {
	Policy     Policy
	Conditions []Condition
}

// A Result answers a [Query].
type Result struct {
	Rule Rule
	// Why completes "It needs approval because", or says what denies or allows it.
	Why string
	// Approvers, if any, are the only ones who may decide.
	Approvers []string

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
	r.grantable = false
	return r
}

// Evaluate applies the policy, and then any grant. A grant turns approve into auto, and
// changes no other rule.
func Evaluate(q store.Querier, ask Query) (Result, error) {
	r := Result{Rule: ask.Default, Why: fmt.Sprintf("%s is %q by default", ask.Tool, ask.Default), scope: ask.Scope}
	r.apply(ask, ask.Instance, "the policy")
	r.apply(ask, ask.Own, "the policy of "+ask.Agent)
	if ask.AlwaysApprove != "" && (r.Rule == Auto || r.Rule == Approve) {
		r.Rule, r.Why = Approve, ask.AlwaysApprove
		return r, nil
	}
	// A grant that one approver gave must not stand in for those whom the policy names.
	if r.Rule != Approve || len(r.Approvers) > 0 {
		return r, nil
	}
	grant, granted, err := store.Maybe(q, (*Grant).fields,
		`SELECT `+grantColumns+` FROM grants WHERE agent = ? AND tool = ? AND scope = ?`, ask.Agent, ask.Tool, r.scope)
	if granted {
		granted, err = grant.holds(q)
	}
	if r.grantable = !granted; granted {
		r.Rule, r.Why = Auto, "grant "+grant.ID+" allows it"
	}
	return r, err
}

func (r *Result) apply(ask Query, layer Layer, whose string) {
	if rule := cmp.Or(layer.Policy[ask.Tool], layer.Policy[strings.ToLower(ask.Tool)]); rule != "" {
		r.Rule, r.scope, r.Why = rule, ask.Scope, fmt.Sprintf("%s sets %s to %q", whose, ask.Tool, rule)
	}
	for _, c := range layer.Conditions {
		if !c.matches(ask.Tool, ask.Facts) {
			if !c.matchesRespelled(ask.Tool, ask.Facts) {
				continue
			}
			// It is the same file only on some file systems, so the condition may tighten but not loosen.
			if c.Rule.Compare(r.Rule) <= 0 {
				c.Rule = ""
			}
			if len(r.Approvers) > 0 {
				c.Approvers = nil
			}
		}
		if c.Rule != "" {
			// A grant for the tool at large does not reach what a condition singles out.
			r.Rule, r.scope = c.Rule, strings.TrimSpace(ask.Scope+c.where())
			r.Why = fmt.Sprintf("%s sets %s to %q%s", whose, ask.Tool, c.Rule, c.where())
		}
		if c.Approvers != nil {
			r.Approvers = c.Approvers
		}
		r.expireAfter = cmp.Or(c.ExpireAfter, r.expireAfter)
	}
}
