package runbook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"countersign/engine/internal/taint"
	"countersign/engine/internal/writable"
	"countersign/engine/module"
	"countersign/engine/tool"
	"countersign/store/refusal"
	"countersign/store/text"
)

var errChanged = errors.New("it did not run: the runbook has been changed since this call was made, or a workspace file that it names has; ask again")

// runAndMark marks what a runbook with foreign output has written, in its caller's workspace and in those that it names.
func (r Runbook) runAndMark(ctx context.Context, h *module.Host, name string, c tool.Call) (tool.Result, error) {
	registry, began := h.Agents(), taint.Now()
	var named []string
	if argv, err := r.argvOf(c.Args); err == nil { // any other call does not run
		named = slices.Concat(r.inspect(r.workspaces.Now(), argv).Inputs, r.Outputs)
	}
	result, err := r.run(ctx, name, c)
	if result.Source == "" {
		return result, err
	}
	for _, a := range registry.Agents {
		within := func(path string) bool {
			return strings.HasPrefix(writable.Real(path)+"/", writable.Real(a.Workspace())+"/")
		}
		if a.ID != c.Agent && !slices.ContainsFunc(named, within) {
			continue
		}
		if unrecorded := taint.WorkspaceOf(registry, a).MarkWrittenSince(ctx, h.DB, began, result.Source); unrecorded != nil {
			return result, fmt.Errorf("what it wrote could not be recorded (%w), so %w", unrecorded, tool.ErrUnknown)
		}
	}
	return result, err
}

func (r Runbook) schema() json.RawMessage {
	properties, required := map[string]any{}, []string{}
	for _, name := range r.paramNames() {
		if properties[name] = r.Params[name].schema(); r.Params[name].Default == "" {
			required = append(required, name)
		}
	}
	schema, _ := json.Marshal(map[string]any{"type": "object", "properties": properties, "required": required}) // plain values always encode
	return schema
}

// Plan checks a call's arguments and describes it. What is wrong with them is a [refusal.Error].
func (r Runbook) Plan(args json.RawMessage) (tool.Plan, error) {
	argv, err := r.argvOf(args)
	if err != nil {
		return tool.Plan{}, err
	}
	fingerprint, err := r.fingerprint(argv)
	if err != nil {
		return tool.Plan{}, err
	}
	return tool.Plan{Summary: "Run " + text.Command(argv), Scope: fmt.Sprintf("%s (version %.12s)", text.Command(argv), fingerprint), Precondition: fingerprint}, nil
}

func (r Runbook) argvOf(args json.RawMessage) ([]string, error) {
	var values map[string]any
	decoder := json.NewDecoder(bytes.NewReader(args))
	decoder.UseNumber()
	if err := decoder.Decode(&values); err != nil {
		return nil, err
	}
	given := map[string]string{}
	for name, value := range values {
		switch value.(type) {
		case string, json.Number:
			given[name] = fmt.Sprint(value)
		default:
			return nil, refusal.Errorf("%s must be text or a number", text.Line(name, 40))
		}
	}
	return r.argv(given)
}

func (r Runbook) run(ctx context.Context, name string, c tool.Call) (result tool.Result, err error) {
	argv, err := r.argvOf(c.Args)
	if err != nil {
		return result, errChanged
	}
	fingerprint, err := r.fingerprint(argv)
	if err != nil {
		return result, fmt.Errorf("it did not run: %w", err)
	}
	if fingerprint != c.Precondition {
		return result, errChanged
	}
	result, err = r.execute(ctx, argv, c.Scrubber)
	if !r.TrustedOutput {
		result.Source = "the runbook " + name
	}
	return result, err
}
