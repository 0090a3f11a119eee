package engine

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"countersign/engine/agent"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/toolbox"
	"countersign/engine/internal/tools/shell"
	"countersign/engine/tool"
)

// runKeepingMarks runs a tool. Before, it finds the marked files that have been moved into the
// call's reach. After, it takes note of those that the call wrote.
func (e *Engine) runKeepingMarks(ctx context.Context, caller *agent.Agent, t *toolbox.Tool, call tool.Call) (tool.Result, error) {
	isRunbook := strings.HasPrefix(t.Set, "runbook:")
	if caller.Dir == "" || t.Files == nil && t.Set != shell.Name && !isRunbook {
		return t.Run(ctx, call)
	}
	var files tool.Files
	if t.Files != nil {
		files = t.Files(call)
	} else if t.Set == shell.Name {
		files.Reads = taint.Everything
	}
	workspace := taint.WorkspaceOf(e.parts.Roster(), caller)
	if reach := cmp.Or(files.Reads, files.Path); reach != "" {
		if err := workspace.FollowMoves(ctx, e.db, reach); err != nil {
			// Not wrapped, as a context's error would make it count as unknown.
			return tool.Result{}, fmt.Errorf("it did not run: the marks of its files could not be checked: %s", err.Error())
		}
	}
	began := taint.Now()
	result, err := t.Run(ctx, call)
	var unrecorded error
	switch {
	case files.Writes:
		unrecorded = workspace.Written(ctx, e.db, files.Path)
	case isRunbook && result.Source != "":
		unrecorded = workspace.MarkWrittenSince(ctx, e.db, began, result.Source)
	}
	if unrecorded != nil {
		return result, fmt.Errorf("what it wrote could not be recorded (%w), so %w", unrecorded, tool.ErrUnknown)
	}
	return result, err
}
