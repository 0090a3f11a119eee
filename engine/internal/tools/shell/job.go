package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"countersign/engine/agent"
	"countersign/engine/internal/sandbox"
	"countersign/engine/internal/scene"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/workspace"
	"countersign/engine/tool"
	"countersign/store"
)

const (
	networkSource = "code with a network"
	// Of a long output, the model gets this much of the start and of the end.
	headBytes, tailBytes = 10 << 10, 20 << 10
)

// SandboxOf returns the sandbox in which an agent's code runs.
func SandboxOf(roster *agent.Roster, a *agent.Agent) sandbox.Spec {
	home := filepath.Dir(filepath.Dir(a.Dir))
	spec := sandbox.Spec{Workspace: a.Workspace(), Network: a.Network.Sandbox, Limits: a.Limits.Sandbox, Home: home, Hidden: slices.Clone(roster.Private)}
	sharing := taint.WorkspaceOf(roster, a)
	// Each by itself, as any may be a symlink out of the home.
	for _, other := range roster.Agents {
		if spec.Hidden = append(spec.Hidden, other.Dir); !slices.Contains(sharing.Agents, other.ID) {
			spec.Hidden = append(spec.Hidden, other.Workspace())
		}
	}
	return spec
}

// A job is a call that runs code.
type job struct {
	scene.Scene
	call  tool.Call
	spec  sandbox.Spec
	marks taint.Workspace
}

func jobFor(ctx context.Context, call tool.Call) (*job, error) {
	j := &job{Scene: scene.In(ctx), call: call}
	roster := j.Flow.Roster()
	a := roster.Get(call.Agent)
	if a == nil {
		return nil, fmt.Errorf("the agent %s no longer exists", call.Agent)
	}
	folder, err := workspace.Open(a.Workspace()) // which makes it
	if err != nil {
		return nil, err
	}
	j.spec, j.marks = SandboxOf(roster, a), taint.WorkspaceOf(roster, a)
	return j, folder.Close()
}

func reach(network bool) string {
	if network {
		return "with a network"
	}
	return "without a network"
}

// precondition binds a call to a script's version, if it has one, and to its reach.
func precondition(version string, network bool) string { return version + " " + reach(network) }

// shown reports whether the call was planned with a network, and for that version.
func shown(call tool.Call, version string) (network, same bool) {
	network = call.Precondition == precondition(version, true)
	return network, call.Precondition == precondition(version, network)
}

func secondHand(source string) string {
	if source == networkSource {
		return source
	}
	return taint.Relayed("code", source)
}

// plan tries the sandbox first, so that nobody is asked about what could not run.
func (j *job) plan(ctx context.Context, what, scope, version string) (tool.Plan, error) {
	if err := sandbox.Probe(ctx, j.spec); err != nil {
		return tool.Plan{}, err
	}
	network := j.spec.Network
	foreign, err := j.marks.InReach(j.DB)
	return tool.Plan{
		Summary: "Run in the sandbox, " + reach(network) + ": " + what, Scope: scope + " " + reach(network),
		Precondition: precondition(version, network), Outward: network, Foreign: foreign,
	}, err
}

func (j *job) run(ctx context.Context, version string) (tool.Result, error) {
	network, same := shown(j.call, version)
	switch {
	case !same:
		return tool.Result{}, errors.New("it did not run: another version of the script has been approved since this call was made; ask again")
	case network && !j.spec.Network:
		return tool.Result{}, errors.New("it did not run: it was to have a network, which has been taken away since; ask again")
	}
	j.spec.Network = network

	var code taint.Code
	var source string
	if err := j.DB.Write(ctx, func(tx *store.Tx) (err error) {
		if source, err = j.source(tx); err == nil {
			code, err = j.marks.BeginCode(tx, source)
		}
		return err
	}); err != nil {
		return tool.Result{}, fmt.Errorf("it did not run: %w", err)
	}
	var before inventory
	if source != "" {
		before = takeInventory(j.spec.Workspace)
	}
	ran, failure := sandbox.Run(ctx, j.spec)
	var written []string
	if ran.Started {
		written = before.changes(j.spec.Workspace)
	}
	if err := j.DB.Insist(ctx, func(tx *store.Tx) (err error) {
		source, err = code.End(tx, written)
		return err
	}); err != nil {
		return tool.Result{}, fmt.Errorf("what it wrote could not be recorded (%w), so %w", err, tool.ErrUnknown)
	}
	if !ran.Started {
		// Not wrapped, as a context's error would make it count as unknown.
		return tool.Result{}, errors.New("it did not run: " + failure.Error())
	}
	text, err := j.report(ran, failure)
	return tool.Result{Text: text, Source: secondHand(source)}, err
}

// source returns that of any foreign text which the code brings, or finds in the workspace.
func (j *job) source(tx *store.Tx) (string, error) {
	read, err := j.TaintNow(tx)
	there, workspaceErr := j.marks.InReach(tx)
	source := cmp.Or(j.Taint, read, there)
	switch err = errors.Join(err, workspaceErr); {
	case err != nil || !j.spec.Network:
		return source, err
	case source != "" && !j.Approved:
		return "", errors.New("foreign text has just reached the workspace, so it needs a person now; ask again")
	}
	return cmp.Or(source, networkSource), nil
}

// report words how the code ended. An exit status is a result, as many programs answer with one.
func (j *job) report(ran sandbox.Result, failure error) (string, error) {
	exceeded, atLimit := errors.AsType[*sandbox.Exceeded](failure)
	mask := j.call.Scrubber.Scrub
	if atLimit && exceeded.Key == "output_kb" {
		mask = j.call.Scrubber.Head
	}
	output := strings.TrimRight(strings.ToValidUTF8(mask(ran.Output), "\uFFFD"), "\n")
	if left := len(output) - headBytes - tailBytes; left > 0 {
		output = strings.ToValidUTF8(fmt.Sprintf("%s\n[%d bytes are left out here.]\n%s", output[:headBytes], left, output[headBytes+left:]), "")
	}
	switch {
	case failure == nil && ran.Status == 0:
		return output, nil
	case failure == nil:
		return fmt.Sprintf("It ended with exit status %d.\n%s", ran.Status, output), nil
	case atLimit && !j.spec.Network:
		failure = fmt.Errorf("%w, and may have done part of its work", failure)
	case atLimit:
		failure = fmt.Errorf("%w, so %w", failure, tool.ErrUnknown)
	default:
		failure = fmt.Errorf("it was stopped before it ended (%w), so %w", failure, tool.ErrUnknown)
	}
	if output == "" {
		return "", failure
	}
	return "", fmt.Errorf("%w. It printed:\n%s", failure, output)
}
