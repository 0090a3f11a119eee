package mcp

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"

	"countersign/approvals"
	"countersign/engine/module"
	"countersign/store"
	"countersign/store/health"
	"countersign/store/scrub"
	"countersign/store/text"
)

// An Exam is what the checks of the servers go by.
type Exam struct {
	Config  Config
	Secrets *scrub.Scrubber
	// Running says whether a service is, and DB is nil unless there is a usable database.
	Running bool
	DB      *store.DB
	// Policies are the instance's and the agents', by the name of their file.
	Policies map[string]approvals.Layer
	// Toolsets are all the other tools that a policy can be about.
	Toolsets []module.Toolset
}

// Checks examines the named servers at once, each within its start_timeout. They must be
// resolved. Beside a running service it starts no child, and reports what the service last saw.
func (e Exam) Checks(ctx context.Context, names ...string) []health.Result {
	findings, tools := make([][]health.Result, len(names)), make([][]Definition, len(names))
	listed := make([]bool, len(names))
	var checks sync.WaitGroup
	for i, name := range names {
		checks.Go(func() {
			state, found, err := e.look(ctx, name)
			findings[i], tools[i], listed[i] = e.Config[name].checks(name, state, err), found, state.Listed
			findings[i] = append(findings[i], e.heldChecks(name, found)...)
		})
	}
	checks.Wait()
	unseen := slices.DeleteFunc(e.Config.Names(), func(name string) bool {
		i := slices.Index(names, name)
		return i >= 0 && listed[i]
	})
	return append(slices.Concat(findings...), e.policyChecks(slices.Concat(tools...), unseen)...)
}

func (s *Server) checks(name string, state State, err error) []health.Result {
	check := toolsetPrefix + name
	var findings []health.Result
	switch {
	case err != nil:
		findings = append(findings, health.Warning(check, "The service has no record of it: "+err.Error()+".", "Mend the rows above, and check again."))
	case state.Cause != "" && state.Output != "":
		findings = append(findings, health.Failure(check, state.Cause+" Its output: "+strings.ReplaceAll(state.Output, "\n", " | "), state.Remedy+tryAgain(name)))
	case state.Cause != "":
		findings = append(findings, health.Failure(check, state.Cause, state.Remedy+tryAgain(name)))
	case state.State == stateIdle:
		findings = append(findings, s.idleCheck(name))
	case state.Tools == 0:
		findings = append(findings, health.Warning(check, "It answers, but has no usable tool.", "Check its arguments and credentials."))
	default:
		findings = append(findings, health.Good(check, "It answers, and has %s.", text.Count(state.Tools, "tool")))
	}
	if len(state.LeftOut) > 0 {
		findings = append(findings, health.Warning(check+":tools", "Left out: "+strings.Join(state.LeftOut, "; ")+".", "Have the server's maker mend them. Its other tools work."))
	}
	return append(findings, s.riskChecks(check)...)
}

func (e Exam) heldChecks(name string, tools []Definition) []health.Result {
	if e.DB == nil {
		return nil
	}
	check := toolsetPrefix + name + ":held"
	changes, err := Changes(e.DB, name, tools)
	switch {
	case err != nil:
		return []health.Result{health.Warning(check, "Its accepted tools cannot be read: "+err.Error()+".", "Mend the rows above, and check again.")}
	case len(changes) == 0:
		return nil
	}
	return []health.Result{health.Warning(check, "These tools are new or have changed, so no agent gets them: "+NamesOf(changes)+".",
		"Decide on their card, or read and accept them with `countersign mcp diff "+name+"`.")}
}

func tryAgain(name string) string { return " `countersign mcp tools " + name + "` tries it again." }

func (e Exam) look(ctx context.Context, name string) (State, []Definition, error) {
	if !e.Running || e.Config[name].URL != "" {
		state, tools := e.Config.Try(ctx, name, e.Secrets)
		return state, tools, nil
	}
	if e.DB == nil {
		return State{}, nil, errors.New("the database cannot be read")
	}
	state, err := stateOf(e.DB, name)
	tools, toolsErr := storedTools(e.DB, name)
	return state, tools, errors.Join(err, toolsErr)
}

func (s *Server) idleCheck(name string) health.Result {
	if _, p := s.locate(); p != nil {
		return health.Failure(toolsetPrefix+name, text.Sentence(p.cause), p.remedy)
	}
	return health.Good(toolsetPrefix+name, "It starts when it is needed; `countersign mcp tools %s` tries it now.", name)
}

// policyChecks finds what loading could not: policy for a tool that no server has.
func (e Exam) policyChecks(tools []Definition, unseen []string) (findings []health.Result) {
	var names []string
	for _, set := range e.Toolsets {
		for _, t := range set.Tools {
			names = append(names, t.Name)
		}
	}
	for _, d := range tools {
		names = append(names, d.Name)
	}
	for _, file := range slices.Sorted(maps.Keys(e.Policies)) {
		conditions := slices.Clone(e.Policies[file].Conditions)
		for _, name := range slices.Sorted(maps.Keys(e.Policies[file].Policy)) {
			conditions = append(conditions, approvals.Condition{Tool: name})
		}
		for _, c := range conditions {
			if !slices.ContainsFunc(names, c.Covers) && !slices.ContainsFunc(unseen, func(server string) bool { return c.CouldCover(server + separator) }) {
				findings = append(findings, health.Warning("mcp-policy",
					fmt.Sprintf("%s has a policy for %s, and no server has such a tool.", file, c.Tool), "Correct or remove it; "+text.Suggest(c.Tool, names)))
			}
		}
	}
	return findings
}

func (s *Server) riskChecks(check string) (findings []health.Result) {
	if u, err := url.Parse(s.URL); err == nil && u.Scheme == "http" && !isLoopback(u) {
		findings = append(findings, health.Warning(check+":transport", "Its calls and credentials cross the network unencrypted.", "Give it an https url."))
	}
	if s.URL == "" && !s.sandboxed() {
		findings = append(findings, health.Warning(check+":sandbox", "It runs outside the sandbox, and can read all that Countersign can, the vault's key included.",
			"Remove sandbox = false, and give it paths, a workspace or network = true."))
	}
	return findings
}
