package mcp

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"

	"countersign/approvals"
	"countersign/store"
	"countersign/store/checkup"
	"countersign/store/scrub"
	"countersign/store/words"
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
}

// Checks examines one resolved server. Beside a running service it starts no child, and
// reports what the service last saw of it.
func (e Exam) Checks(ctx context.Context, name string) []checkup.Finding {
	check, s := toolsetPrefix+name, e.Config[name]
	state, tools, err := e.look(ctx, name)
	var findings []checkup.Finding
	switch {
	case err != nil:
		findings = append(findings, checkup.Warning(check, "The service has no record of it: "+err.Error()+".", "Mend the rows above, and check again."))
	case state.Cause != "" && state.Output != "":
		findings = append(findings, checkup.Failure(check, state.Cause+" Its output: "+strings.ReplaceAll(state.Output, "\n", " | "), state.Remedy+tryAgain(name)))
	case state.Cause != "":
		findings = append(findings, checkup.Failure(check, state.Cause, state.Remedy+tryAgain(name)))
	case state.State == stateIdle:
		findings = append(findings, s.idleCheck(name))
	case state.Tools == 0:
		findings = append(findings, checkup.Warning(check, "It answers, but has no usable tool.", "Check its arguments and credentials."))
	default:
		findings = append(findings, checkup.Good(check, "It answers, and has %s.", words.Count(state.Tools, "tool")))
	}
	if len(state.LeftOut) > 0 {
		findings = append(findings, checkup.Warning(check+":tools", "Left out: "+strings.Join(state.LeftOut, "; ")+".", "Have the server's maker mend them. Its other tools work."))
	}
	if state.Listed {
		findings = append(findings, e.policyChecks(name, tools)...)
	}
	return append(findings, s.riskChecks(check)...)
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
	tools, toolsErr := Tools(e.DB, name)
	return state, tools, errors.Join(err, toolsErr)
}

func (s *Server) idleCheck(name string) checkup.Finding {
	if _, p := s.locate(); p != nil {
		return checkup.Failure(toolsetPrefix+name, words.Sentence(p.cause), p.remedy)
	}
	return checkup.Good(toolsetPrefix+name, "It starts when it is needed; `countersign mcp tools %s` tries it now.", name)
}

// policyChecks finds what loading could not: policy for a tool that the server lacks.
func (e Exam) policyChecks(server string, tools []Definition) (findings []checkup.Finding) {
	var names []string
	for _, d := range tools {
		names = append(names, d.Name)
	}
	for _, file := range slices.Sorted(maps.Keys(e.Policies)) {
		conditions := slices.Clone(e.Policies[file].Conditions)
		for _, name := range slices.Sorted(maps.Keys(e.Policies[file].Policy)) {
			conditions = append(conditions, approvals.Condition{Tool: name})
		}
		for _, c := range conditions {
			if strings.HasPrefix(strings.ToLower(c.Tool), server+separator) && !slices.ContainsFunc(names, c.Covers) {
				findings = append(findings, checkup.Warning(toolsetPrefix+server+":policy",
					fmt.Sprintf("%s has a policy for %s, and the server has no such tool.", file, c.Tool), "Correct or remove it; "+words.Suggest(c.Tool, names)))
			}
		}
	}
	return findings
}

func (s *Server) riskChecks(check string) (findings []checkup.Finding) {
	if u, err := url.Parse(s.URL); err == nil && u.Scheme == "http" && u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback() {
		findings = append(findings, checkup.Warning(check+":transport", "Its calls and credentials cross the network unencrypted.", "Give it an https url."))
	}
	if s.URL == "" && !s.sandboxed() {
		findings = append(findings, checkup.Warning(check+":sandbox", "It runs outside the sandbox, and can read all that Countersign can, the vault's key included.",
			"Remove sandbox = false, and give it paths, a workspace or network = true."))
	}
	if s.Workspace != "" && inWorkspace(belowHome(s.home, s.Workspace)) {
		findings = append(findings, checkup.Warning(check+":sandbox", "It can write to an agent's workspace, and what it writes there is not marked as foreign text.",
			"Give it a folder of its own."))
	}
	return findings
}
