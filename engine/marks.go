package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"countersign/engine/agent"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/toolbox"
	"countersign/engine/internal/tools/shell"
	"countersign/engine/internal/writable"
	"countersign/engine/tool"
)

// runKeepingMarks runs a tool. Before, it finds the marked files that have been moved into the
// call's reach. After, it takes note of those that the call wrote.
func (e *Engine) runKeepingMarks(ctx context.Context, caller *agent.Agent, t *toolbox.Tool, call tool.Call) (tool.Result, error) {
	if strings.HasPrefix(t.Set, "runbook:") {
		return e.runRunbook(ctx, caller, t, call)
	}
	if caller.Dir == "" || t.Files == nil && t.Set != shell.Name {
		return t.Run(ctx, call)
	}
	var files tool.Files
	if t.Files != nil {
		files = t.Files(call)
	} else if t.Set == shell.Name {
		files.Reads = taint.Everything
	}
	workspace := taint.WorkspaceOf(e.parts.Agents(), caller)
	if reach := cmp.Or(files.Reads, files.Path); reach != "" {
		if err := workspace.FollowMoves(ctx, e.db, reach); err != nil {
			// Not wrapped, as a context's error would make it count as unknown.
			return tool.Result{}, fmt.Errorf("it did not run: the marks of its files could not be checked: %s", err.Error())
		}
	}
	result, err := t.Run(ctx, call)
	if files.Writes {
		if unrecorded := workspace.Written(ctx, e.db, files.Path); unrecorded != nil {
			return result, notRecorded(unrecorded)
		}
	}
	return result, err
}

// runRunbook marks what a runbook has written, in its caller's workspace and in those that it names.
func (e *Engine) runRunbook(ctx context.Context, caller *agent.Agent, t *toolbox.Tool, call tool.Call) (tool.Result, error) {
	registry, began := e.parts.Agents(), taint.Now()
	named := registry.Runbooks.WorkspacePaths(t.Set, call.Args)
	result, err := t.Run(ctx, call)
	if result.Source == "" {
		return result, err
	}
	for _, a := range registry.Agents {
		within := func(path string) bool {
			return strings.HasPrefix(writable.Real(path)+"/", writable.Real(a.Workspace())+"/")
		}
		if a.ID != caller.ID && !slices.ContainsFunc(named, within) {
			continue
		}
		if unrecorded := taint.WorkspaceOf(registry, a).MarkWrittenSince(ctx, e.db, began, result.Source); unrecorded != nil {
			return result, notRecorded(unrecorded)
		}
	}
	return result, err
}

func notRecorded(cause error) error {
	return fmt.Errorf("what it wrote could not be recorded (%w), so %w", cause, tool.ErrUnknown)
}
