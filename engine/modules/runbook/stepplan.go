package runbook

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/store/vault"
)

// plan checks a call of any runbook, and describes it.
func (c Config) plan(q store.Querier, name string, args json.RawMessage) (tool.Plan, error) {
	r := c[name]
	if !r.hasSteps() {
		return r.planIn(q, args)
	}
	given, err := valuesOf(args)
	if err != nil {
		return tool.Plan{}, err
	}
	steps, err := c.fill(name, given)
	if err != nil {
		return tool.Plan{}, err
	}
	for _, s := range steps {
		for _, secret := range s.secrets() {
			if _, err := vault.Find(q, secret); err != nil {
				return tool.Plan{}, fmt.Errorf("for the step %s, %w", s.name, err)
			}
		}
	}
	prints, err := fingerprints(steps)
	if err != nil {
		return tool.Plan{}, err
	}
	call, fingerprint := callText(name, given), joined(prints)
	plan := tool.Plan{Summary: "Run " + call, Scope: fmt.Sprintf("%s (version %.12s)", call, fingerprint), Precondition: fingerprint}
	plan, err = r.word(plan, args, nil)
	plan.Runs, plan.Covers = listSteps(steps), "every run of these exact steps"
	return plan, err
}

// fingerprints cover what each step does, and when.
func fingerprints(steps []step) (prints []string, err error) {
	for _, s := range steps {
		own, err := s.fingerprint(s.argv)
		if err != nil {
			return nil, refusal.Errorf("for the step %s, %s", s.name, err)
		}
		// The names count, as the policy goes by them.
		for _, call := range s.path {
			own += " " + call.Runbook
		}
		prints = append(prints, fmt.Sprintln(own, s.onFailure, s.from, s.to))
	}
	return prints, nil
}

func joined(prints []string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(prints, ""))))
}

// listSteps words the steps for a card. No value has a line break, so none can pose as a step.
func listSteps(steps []step) string {
	var lines []string
	ordinary := slices.IndexFunc(steps, func(s step) bool { return s.onFailure })
	for i, s := range steps {
		if s.onFailure && (i == ordinary || s.from != steps[i-1].from || s.to != steps[i-1].to) {
			lines = append(lines, "If "+stretch(s.from, s.to, ordinary)+" fails:")
		}
		lines = append(lines, fmt.Sprintf("%d. %s", i+1, callText(s.name, s.values)), "   "+text.Command(s.argv))
		if secrets := s.secrets(); len(secrets) > 0 {
			lines = append(lines, "   Secrets: "+strings.Join(secrets, ", "))
		}
	}
	return strings.Join(lines, "\n")
}

// stretch names any one of the steps from index from to before index to, out of all.
func stretch(from, to, all int) string {
	switch to - from {
	case all:
		return "a step"
	case 1:
		return fmt.Sprintf("step %d", to)
	}
	return fmt.Sprintf("one of steps %d to %d", from+1, to)
}
