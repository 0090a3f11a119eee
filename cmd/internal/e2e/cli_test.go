package e2e

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/stretchr/testify/require"

	"countersign/channel"
)

// These types restate the JSON that the CLI promises, so that a renamed field fails a test.
type (
	status struct {
		Running    bool
		Channels   []health
		Deliveries struct{ Pending, Failed, Unknown int }
		Agents     []struct {
			ID   string
			Runs int
		}
	}
	health struct {
		Name, Code, Cause, Remedy string
		State                     channel.State
	}
	proposal struct {
		ID, Agent, Tool, State, Digest string
		Cards                          []struct{ Person, Channel, Delivery, Trouble string }
	}
	task struct {
		ID, Title, Assignee, Status string
		Deliveries                  []delivery
	}
	delivery struct {
		ID, To, Person, Kind, Subject, State, Cause, Text string
		MessageID                                         string `json:"message_id"`
		UnknownSends                                      int    `json:"unknown_sends"`
	}
	auditRow struct {
		Actor, Channel, Origin, Action, Subject string
	}
	receipt struct {
		ID, Task, Parent, Root, State string
		ModelCalls                    int `json:"model_calls"`
		ToolCalls                     int `json:"tool_calls"`
		PromptTokens                  int `json:"prompt_tokens"`
		CompletionTokens              int `json:"completion_tokens"`
		CostNano                      int `json:"cost_nano_usd"`
	}
)

// cli runs a command that must succeed, and returns its standard output.
func (in *instance) cli(args ...string) string {
	in.t.Helper()
	p := in.launch(args...)
	require.Zero(in.t, p.exitCode(), "%v: %s", args, &p.stderr)
	return p.stdout.String()
}

// cliError runs a command that must fail, and returns its standard error.
func (in *instance) cliError(args ...string) string {
	in.t.Helper()
	p := in.launch(args...)
	require.Equal(in.t, 1, p.exitCode(), "%v: %s%s", args, &p.stdout, &p.stderr)
	return p.stderr.String()
}

// cliJSON runs a command with --json.
func cliJSON[T any](in *instance, args ...string) (v T) {
	in.t.Helper()
	require.NoError(in.t, json.Unmarshal([]byte(in.cli(append(args, "--json")...)), &v))
	return v
}

func (in *instance) status() status { return cliJSON[status](in, "status") }

func (in *instance) proposal(id string) proposal {
	return cliJSON[proposal](in, "approvals", "show", id)
}

func (in *instance) task(id string) task { return cliJSON[task](in, "task", "show", id) }

func (in *instance) deliveries() []delivery {
	return cliJSON[[]delivery](in, "deliveries", "list", "--all", "--limit", "0")
}

// audited returns the audit's rows of one action, oldest first.
func (in *instance) audited(action string) []auditRow {
	rows := cliJSON[[]auditRow](in, "audit", "list", "--limit", "0")
	return slices.DeleteFunc(rows, func(r auditRow) bool { return r.Action != action })
}

func (in *instance) waitForChannel(name string, state channel.State) (found health) {
	in.t.Helper()
	waitFor(in.t, name+" to be "+string(state), func() bool {
		return slices.ContainsFunc(in.status().Channels, func(h health) bool {
			found = h
			return h.Name == name && h.State == state
		})
	})
	return found
}

// settle waits until no run is under way and nothing waits to be sent. After it, a test
// can count messages and calls.
func (in *instance) settle() {
	in.t.Helper()
	quiet := 0
	// Twice in a row, as a status is not one snapshot and a run starts just after its cause.
	waitFor(in.t, "all runs and deliveries to end", func() bool {
		s := in.status()
		busy := s.Deliveries.Pending
		for _, a := range s.Agents {
			busy += a.Runs
		}
		if quiet++; busy > 0 {
			quiet = 0
		}
		return quiet == 2
	})
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
