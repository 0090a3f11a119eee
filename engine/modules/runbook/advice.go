package runbook

import (
	"slices"
	"strings"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/module"
)

var (
	readingWords = strings.Fields("log logs status list show get describe search find read tail view health stats info usage")
	// changingWords outweigh those, as in rotate_logs.
	changingWords = strings.Fields(`and or then add apply archive clean cleanup clear create delete deploy disable drop enable fix flush kill mail
		post prune purge push reload remove reset restart rm rotate send set ship start stop sync truncate update upload vacuum wipe write`)
)

// Advise implements [module.Adviser].
func (Module) Advise(h *module.Host, _ *agent.Agent, calls approvals.Tally) (module.Suggestion, error) {
	config := configOf(h.Settings().Tables)
	name, isRunbook := strings.CutPrefix(calls.Tool, toolPrefix)
	r, found := config[name]
	if !isRunbook || !found || !soundsLikeRead(name) || r.couldReachStrangers() || len(r.Outputs) > 0 {
		return module.Suggestion{}, nil
	}
	// The settings refuse read_only on a runbook of steps unless each step has it.
	if slices.ContainsFunc(config.within(name), func(step string) bool { return !config[step].ReadOnly || config[step].couldReachStrangers() }) {
		return module.Suggestion{}, nil
	}
	return module.Suggestion{
		Call: "The runbook " + name, Toolset: toolsetPrefix + name, Default: approvals.Approve, ReadOnly: r.ReadOnly,
		Where: "Add this line under [runbooks." + name + "], in place of any read_only there.", Lines: "read_only = true",
		Check: "You vouch, for every agent and person who may run it, that " + name + " changes nothing and that its arguments reach only what you trust.",
	}, nil
}

func soundsLikeRead(name string) bool {
	words := strings.FieldsFunc(name, func(r rune) bool { return r == '_' || r == '-' })
	hasOneOf := func(list []string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(list, word) })
	}
	return hasOneOf(readingWords) && !hasOneOf(changingWords)
}

// couldReachStrangers is stricter than doctor's warning: a parameter that admits any URL counts wherever it stands.
func (r Runbook) couldReachStrangers() bool {
	return slices.ContainsFunc(r.paramNames(), func(param string) bool {
		return r.takesAddress(param) || r.Params[param].problem(strangersURL) == ""
	})
}
