package approvals

import (
	"fmt"
	"slices"
	"strings"

	"countersign/approvals/command"
	"countersign/channel/people"
	"countersign/store"
)

// A Command is what the policy can see of a call that runs a shell command.
type Command struct {
	Text string
	// Scripts, Unknown and Hidden are as in the Code of the tool's plan.
	Scripts []string
	Unknown bool
	Hidden  string
}

// CommandProblem says why the condition's command or network cannot be meant, or returns "".
func (c Condition) CommandProblem() string {
	switch {
	case c.Network && (c.Command == nil || c.Rule != Auto):
		return `has network, which only a rule with a command and rule = "auto" can have`
	case c.Command == nil:
		return ""
	case len(c.Command) == 0:
		return "has an empty list of commands; fill it in, or remove its key"
	case c.Method != nil || c.Host != nil || c.Path != nil || c.ReadOnly != nil:
		return "has a command beside a method, host, path or read_only, which no call has together; write two rules"
	}
	for _, pattern := range c.Command {
		if _, err := command.Parse(pattern); err != nil {
			return fmt.Sprintf("has the command %q, which %v", pattern, err)
		}
	}
	return ""
}

// search reports whether the command is exactly one that the condition lists, and otherwise whether it holds one.
func (c Condition) search(cmd Command) (exact bool, found command.Presence) {
	for _, written := range c.Command {
		pattern, err := command.Parse(written)
		switch {
		case err != nil: // the settings refuse it, and no command fits it
		case pattern.Matches(cmd.Text):
			return true, command.Present
		case c.Rule == Auto:
		case cmd.Unknown || slices.ContainsFunc(cmd.Scripts, pattern.MentionedIn):
			found = max(found, pattern.Find(cmd.Text), command.Possible)
		default:
			found = max(found, pattern.Find(cmd.Text))
		}
	}
	return false, found
}

// admitsCommand reports whether a condition with a command applies in full. If the call only holds
// such a command among others, or may do so, it applies what the condition tightens.
func (r *Result) admitsCommand(query Query, c Condition, whose string) bool {
	if query.Command.Text == "" || !c.Covers(query.Tool) {
		return false
	}
	exact, found := c.search(query.Command)
	if !exact {
		if found != command.Absent {
			r.tightenFor(query, c, whose, found)
		}
		return false
	}
	// What a listed command may start besides stays under the earlier rule that has found it.
	if c.Rule != Auto && query.Command.Hidden != "" && r.holdsCommand {
		r.tightenFor(query, c, whose, command.Present)
		return false
	}
	beyond := query.Command.Hidden
	if query.Network && !c.Network {
		beyond = "it asks for a network, and the rule lacks network = true"
	}
	if c.Rule != Auto || beyond == "" {
		return true
	}
	if r.Rule != Auto {
		r.Why += "; the rule that allows this command does not cover the call, as " + beyond
	}
	r.narrowPanel(c)
	return false
}

// tightenFor applies a condition to a call that is not exactly a listed command, and never loosens the result.
func (r *Result) tightenFor(query Query, c Condition, whose string, found command.Presence) {
	rule, holds := c.Rule, "holds"
	r.holdsCommand = true
	if found == command.Possible {
		holds = "may run"
		if rule == Deny { // a person can tell
			rule, r.mayBeDenied = Approve, true
		}
	}
	if rule.Compare(r.Rule) >= 0 {
		r.Rule, r.scope = rule, strings.TrimSpace(query.Scope+c.where())
		r.Why = fmt.Sprintf("%s sets %s to %q%s, and this %s such a command", whose, query.Tool, c.Rule, c.where(), holds)
	}
	if found == command.Possible && query.doubtNamesNobody {
		c.Approvers = nil
	}
	r.narrowPanel(c)
}

// narrowPanel adds those whom the condition names. They have no say over the rest of the call, so whoever decides must have both rights.
func (r *Result) narrowPanel(c Condition) {
	if c.Approvers != nil {
		r.Panel = r.And(Panel{Approvers: c.Approvers})
	}
	r.NotRequester = r.NotRequester || c.NotRequester != nil && *c.NotRequester
}

// denyIfNobodyDecidesAll refuses a command whose card nobody could approve, as its parts belong to different people.
// If it only may run such a part, it is treated like one that may be denied: those who decide on the rest can tell.
func (r Result) denyIfNobodyDecidesAll(q store.Querier, query Query) (Result, error) {
	if query.Command.Text == "" || len(r.AlsoApprovers) == 0 || r.Rule == Auto || r.Rule == Deny {
		return r, nil
	}
	everyone, err := people.All(q)
	if err != nil || slices.ContainsFunc(everyone, r.Admits) {
		return r, err
	}
	query.doubtNamesNobody = true
	if rest := query.policy(); slices.ContainsFunc(everyone, rest.Admits) {
		rest.mayBeDenied = true
		return rest, nil
	}
	why := fmt.Sprintf("the rules on its commands leave it to %s, and there is nobody like that; make one call for each simple command", r.Who())
	return Result{Rule: Deny, Why: why}, nil
}
