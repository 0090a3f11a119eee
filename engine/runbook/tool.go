package runbook

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"countersign/engine/tool"
	"countersign/store/refusal"
	"countersign/store/text"
)

var errChanged = errors.New("it did not run: the runbook has been changed since this call was made, or a workspace file that it names has; ask again")

// Toolsets returns a set for each runbook, which holds its one tool.
func (s Config) Toolsets() []tool.Set {
	var sets []tool.Set
	for _, name := range s.Names() {
		r := s[name]
		sets = append(sets, tool.Set{Name: toolsetPrefix + name, Tools: []tool.Tool{{
			Name: ToolName(name), Description: cmp.Or(r.Description, "Runs the operator's runbook "+name+"."), Schema: r.schema(), Effect: tool.Outward,
			Plan: func(_ context.Context, c tool.Call) (tool.Plan, error) { return r.Plan(c.Args) },
			Run:  func(ctx context.Context, c tool.Call) (tool.Result, error) { return r.run(ctx, name, c) },
		}}})
	}
	return sets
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
	return tool.Plan{Summary: "Run " + Show(argv), Scope: fmt.Sprintf("%s (version %.12s)", Show(argv), fingerprint), Precondition: fingerprint}, nil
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
