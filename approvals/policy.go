package approvals

import (
	"fmt"
	"strings"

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

// A Policy is a [policy] table: rules by tool name.
type Policy map[string]Rule

// A Question asks what one call needs.
type Question struct {
	Agent, Tool, Scope string
	// Default is the tool's own rule. Instance overrides it, and Own, the agent's, both.
	Default       Rule
	Instance, Own Policy
	// AlwaysApprove, if set, is why only a denial overrides the need for a person.
	AlwaysApprove string
}

// A Ruling answers a [Question].
type Ruling struct {
	Rule Rule
	// Why completes "It needs approval because", or says what denies or allows it.
	Why string
	// Grantable means that a person may choose "Always allow".
	Grantable bool
}

// Judge applies the policy, and then any grant. A grant turns approve into auto, and
// changes no other rule.
func Judge(q store.Querier, ask Question) (Ruling, error) {
	r := Ruling{Rule: ask.Default, Why: fmt.Sprintf("%s is %q by default", ask.Tool, ask.Default)}
	if rule, set := ask.Instance[ask.Tool]; set {
		r = Ruling{Rule: rule, Why: fmt.Sprintf("the policy sets %s to %q", ask.Tool, rule)}
	}
	if rule, set := ask.Own[ask.Tool]; set {
		r = Ruling{Rule: rule, Why: fmt.Sprintf("the policy of %s sets %s to %q", ask.Agent, ask.Tool, rule)}
	}
	if ask.AlwaysApprove != "" && (r.Rule == Auto || r.Rule == Approve) {
		return Ruling{Rule: Approve, Why: ask.AlwaysApprove}, nil
	}
	if r.Rule != Approve {
		return r, nil
	}
	grant, granted, err := store.Maybe(q, store.Column[string],
		`SELECT id FROM grants WHERE agent = ? AND tool = ? AND scope = ?`, ask.Agent, ask.Tool, ask.Scope)
	if granted {
		return Ruling{Rule: Auto, Why: "grant " + grant + " allows it"}, nil
	}
	r.Grantable = true
	return r, err
}
