package shell

import "strings"

// A binding is what a call was planned for, beside its arguments. It is the call's precondition.
type binding struct {
	// script is the hash of an approved script, and files the digest of the workspace files that could run.
	script, files string
	network       bool
	// owner is the person whose own uploads it sees. Another's identical call must not join it and get its output.
	owner string
}

func reach(network bool) string {
	if network {
		return "with a network"
	}
	return "without a network"
}

// String leaves out an empty files, as do the calls that were stored before files were bound.
// Those run only if they run no file.
func (b binding) String() string {
	text := strings.TrimSuffix(b.script+"+"+b.files, "+") + " " + reach(b.network)
	if b.owner != "" {
		text += " for " + b.owner
	}
	return text
}

func parseBinding(precondition string) binding {
	versions, rest, _ := strings.Cut(precondition, " ")
	script, files, _ := strings.Cut(versions, "+")
	network, owner, _ := strings.Cut(rest, " for ")
	return binding{script: script, files: files, network: network == reach(true), owner: owner}
}
