package runbook

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"countersign/engine/module"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/health"
	"countersign/store/vault"
)

// The settings hold only a secret's name. Its value is read when the command starts, so it
// is in nothing that is stored or shown, and a new value voids no approval or grant.

var _ module.Checker = Module{}

// secretIn returns the name in a value of the form "secret:NAME".
func secretIn(value string) (name string, found bool) {
	name, found = strings.CutPrefix(strings.ToLower(strings.TrimSpace(value)), "secret:")
	return strings.TrimSpace(name), found
}

// secrets returns the names of those in its environment, sorted.
func (r Runbook) secrets() (names []string) {
	for _, value := range r.Env {
		if name, found := secretIn(value); found {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// variableProblem continues a sentence that starts with the variable's key, or is empty.
func variableProblem(variable, value string) string {
	name, isSecret := secretIn(value)
	switch {
	case !validVariable.MatchString(variable):
		return "is not a variable's name; use letters, digits and _"
	case strings.HasPrefix(value, "env:"):
		return "takes no env: reference; store the value with `countersign secret set NAME`, and write \"secret:NAME\""
	case !isSecret:
		return ""
	case variable == "PATH" || variable == "KUBECONFIG":
		return "holds a path, so it cannot be a secret; give the secret to a variable of its own, as the guide to runbooks shows for kubectl"
	}
	if err := vault.CheckName(name); err != nil {
		return "needs a secret's name after secret:, in which no parameter can stand; " + err.Error()
	}
	return ""
}

// noteSecrets adds the names of its secrets to what the card says.
func (r Runbook) noteSecrets(plan tool.Plan) tool.Plan {
	if names := r.secrets(); len(names) > 0 {
		plan.Notes = append(plan.Notes, "Secrets: "+strings.Join(names, ", "))
	}
	return plan
}

// planIn is [Runbook.Plan], and also refuses a call for which the vault lacks a secret, so that no card is wasted.
func (r Runbook) planIn(q store.Querier, args json.RawMessage) (tool.Plan, error) {
	for _, secret := range r.secrets() {
		if _, err := vault.Find(q, secret); err != nil {
			return tool.Plan{}, err
		}
	}
	return r.Plan(args)
}

// openEnvironment returns the environment with the secrets' present values, and records their use.
func (r Runbook) openEnvironment(ctx context.Context, h *module.Host, name string, c tool.Call) ([]string, error) {
	var env []string
	given := r.environment()
	for _, variable := range slices.Sorted(maps.Keys(given)) {
		value := given[variable]
		if secret, found := secretIn(value); found {
			var err error
			if value, err = h.Vault.Get(ctx, secret); err != nil {
				return nil, fmt.Errorf("runbooks.%s.env.%s has no value: %w", name, variable, err)
			}
			if strings.ContainsRune(value, 0) {
				return nil, fmt.Errorf("the secret %s has a zero byte, which no variable can hold; store it in base64", secret)
			}
		}
		env = append(env, variable+"="+value)
	}
	if names := r.secrets(); len(names) > 0 {
		return env, c.Secrets.Audit(ctx, names, "the runbook "+name)
	}
	return env, nil
}

// Checks implements [module.Checker]. It reports whether the vault has each secret that a runbook names,
// and whether anyone can approve each runbook of steps.
func (Module) Checks(_ context.Context, e module.Exam) (results []health.Result) {
	config := configOf(e.Settings.Tables)
	for _, name := range config.names() {
		for _, secret := range config[name].secrets() {
			check := "runbook:" + name + ":secret:" + secret
			remedy := "Store it with `countersign secret set " + secret + "`, or correct `env`."
			if e.DB == nil {
				results = append(results, health.Failure(check, "There is no usable database to hold this secret.", remedy))
			} else if _, err := vault.Find(e.DB, secret); err != nil {
				results = append(results, health.Failure(check, "The runbook cannot run: "+err.Error()+".", remedy))
			} else {
				results = append(results, health.Good(check, "The vault has it."))
			}
		}
	}
	return append(results, config.panelChecks(e)...)
}
