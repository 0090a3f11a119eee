package shell

import (
	"fmt"
	"slices"
	"strings"

	"countersign/approvals"
	"countersign/approvals/command"
	"countersign/engine/agent"
	"countersign/engine/module"
	"countersign/engine/modules/shell/shellscan"
	"countersign/store/text"
)

const (
	longestAdvised = 200
	// operand is a word that is no option, and that neither a shell nor TOML would change.
	operand = `[\w./][\w@%+=:,./~-]*`
)

var (
	// onlyLook are the utilities that have no option with which to write a file or start a program.
	onlyLook = strings.Fields("cat df du grep head ls pwd stat tail wc")
	// plainLook matches one of those with nothing to escape.
	plainLook = text.Pattern(`^\w+( (` + operand + `|-[\w=-]+))*$`)
	// gitLook and kubectlLook list the options that are known to be harmless, as others write files or name programs.
	gitLook = text.Pattern(`^git( -C ` + operand + `)? (status|log|diff|show)` +
		`( (` + operand + `|-[sbpn]+|-n?\d+|--(short|branch|porcelain|oneline|graph|all|stat|name-only|name-status|cached|staged)?))*$`)
	kubectlLook = text.Pattern(`^kubectl (get|describe|logs|top)` +
		`( (` + operand + `|-[Aclnos]|--(all-namespaces|previous)|--(namespace|context|server|selector|output|tail|since)(=` + operand + `)?))*$`)
)

// Advise implements [module.Adviser].
func (Module) Advise(h *module.Host, a *agent.Agent, calls approvals.Tally) (module.Suggestion, error) {
	pattern := lookingPattern(calls.Command, calls.Facts.Network, slices.Concat(h.Settings().Rules, a.Rules))
	if calls.Tool != commandTool || pattern == "" {
		return module.Suggestion{}, nil
	}
	s := module.Suggestion{
		Call: "The command " + pattern, Toolset: toolsetName, Default: approvals.Approve,
		Lines: fmt.Sprintf("[[rules]]\ntool = %q\ncommand = %q\nrule = \"auto\"", commandTool, pattern),
		Check: "You vouch that " + a.ID + " may see, unasked, whatever this command shows in its sandbox.",
	}
	if calls.Facts.Network {
		s.Lines += "\nnetwork = true"
		s.Check = "You vouch that this command only reads and that " + a.ID + " may see its answer, though after foreign text it still needs a card."
	}
	// A utility is bound to files only if it could run them, as git can with a repository's hooks.
	if shellscan.IsUtility(strings.Fields(pattern)[0]) && parseBinding(calls.Precondition).files != "" {
		s.Hidden = startsOtherCode
	}
	return s, nil
}

// lookingPattern returns a rule's pattern for a command that only looks, and otherwise "".
func lookingPattern(written string, network bool, rules []approvals.Condition) string {
	written = strings.TrimSpace(written)
	program, _, _ := strings.Cut(written, " ")
	short := len(written) <= longestAdvised
	// A later rule wins, so a * could free a command that an earlier rule singles out.
	singlesOut := func(c approvals.Condition) bool {
		return c.Command != nil && (c.Rule != approvals.Auto || c.Restricts())
	}
	switch {
	case short && kubectlLook().MatchString(written) && !strings.Contains(strings.ToLower(written), "secret"):
		return written
	case network:
		return ""
	case short && gitLook().MatchString(written):
		return written
	case !slices.Contains(onlyLook, program):
		return ""
	case !slices.ContainsFunc(rules, singlesOut):
		if pattern, err := command.Parse(program + " *"); err == nil && pattern.Matches(written) {
			return program + " *"
		}
	case short && plainLook().MatchString(written):
		return written
	}
	return ""
}
