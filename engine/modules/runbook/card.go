package runbook

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"countersign/engine/tool"
	"countersign/store/text"
)

// These are in characters, and keep a card's first line readable on a lock screen.
const (
	longestDescription = 80
	longestValues      = 60
)

// word adds to a call's plan how its card puts it: the description and the values first, and then the command.
func (r Runbook) word(plan tool.Plan, args json.RawMessage, argv []string) (tool.Plan, error) {
	var given map[string]json.RawMessage
	if err := json.Unmarshal(args, &given); err != nil {
		return plan, err
	}
	plan.Covers = "every run of this exact command"
	command := strings.Join(r.templates(), " ")
	var values []string
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if strings.Contains(command, "{"+name+"}") {
			plan.Shown = append(plan.Shown, name)
		}
		var value string
		if json.Unmarshal(given[name], &value) != nil {
			value = string(given[name]) // a number
		}
		if value = text.Command([]string{value}); len(r.Params) > 1 {
			value = name + "=" + value
		}
		values = append(values, value)
	}
	// Later sentences are for the model. Without a description, the command itself comes first.
	sentence, _, _ := strings.Cut(text.Line(r.Description, len(r.Description)+1), ". ")
	if sentence == "" {
		return plan, nil
	}
	plan.Title, plan.Runs = text.Shorten(strings.TrimSuffix(sentence, "."), longestDescription), text.Command(argv)
	if all := strings.Join(values, " "); all != "" && len(all) <= longestValues {
		plan.Title += ": " + all
	}
	return plan, nil
}
