package runbook

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/module"
	"countersign/engine/settings"
	"countersign/store/health"
	"countersign/store/text"
)

// checkSteps refuses steps that could not run, and settings that only a command can have.
func (c Config) checkSteps(file settings.Table, name string) error {
	r, key := c[name], "runbooks."+name+"."
	if !r.hasSteps() {
		if file.Has(key + "steps") {
			return file.Errorf(key+"steps", `is empty; write it like ["migrate", "rollout version={version}"], or remove it`)
		}
		return file.Errorf(key+"on_failure", "needs steps; make this command a runbook of its own, and name that under steps")
	}
	var errs []error
	if file.Has(key + "command") {
		errs = append(errs, file.Errorf(key+"command", "cannot stand beside steps; make it a runbook of its own, and name that as a step"))
	}
	for _, setting := range []string{"timeout", "dir", "env", "outputs", "trusted_output"} {
		if file.Has(key+setting) || setting == "env" && len(r.Env) > 0 {
			errs = append(errs, file.Errorf(key+setting, "cannot stand beside steps, as each step has its own; set it there"))
		}
	}
	for i, written := range slices.Concat(r.Steps, r.OnFailure) {
		list := "steps"
		if i >= len(r.Steps) {
			list = "on_failure"
		}
		if err := c.checkStep(r, written); err != nil {
			errs = append(errs, file.Errorf(key+list, "has %q, but %s", text.Line(written, 100), err))
		}
	}
	if len(errs) > 0 {
		return errors.Join(errs...)
	}
	if _, err := c.outline(name); err != nil {
		return file.Errorf(key+"steps", "%s", err)
	}
	for _, each := range c.within(name) {
		if r.ReadOnly && !c[each].ReadOnly {
			return file.Errorf(key+"read_only", "is set, but the step %s is not read-only; remove it, or set it there too if that changes nothing", each)
		}
	}
	return nil
}

// checkStep refuses a step whose runbook would not take its values, as far as the settings tell them.
func (c Config) checkStep(caller Runbook, written string) error {
	call, err := c.parseStep(written)
	if err != nil {
		return err
	}
	callee := c[call.Runbook]
	for _, name := range slices.Sorted(maps.Keys(call.Values)) {
		for _, found := range placeholder.FindAllStringSubmatch(call.Values[name], -1) {
			if _, known := caller.Params[found[1]]; !known {
				return fmt.Errorf("%s is not among this runbook's params; define it there", found[0])
			}
		}
	}
	if err := callee.checkTyped(call.Values, placeholder.MatchString); err != nil {
		return err
	}
	for _, param := range caller.paramNames() {
		for _, value := range caller.Params[param].knownValues() {
			if err := callee.checkTyped(callee.handDown(call, map[string]string{param: value}), placeholder.MatchString); err != nil {
				return fmt.Errorf("with %s=%s, that step's %w", param, value, err)
			}
		}
	}
	return nil
}

// knownValues returns the choices, the ends of the range, and the default.
func (p Param) knownValues() []string {
	values := slices.Clone(p.OneOf)
	if p.Max != nil {
		values = append(values, strconv.FormatInt(p.Min, 10), strconv.FormatInt(*p.Max, 10))
	}
	if p.Default != "" {
		values = append(values, p.Default)
	}
	return values
}

// stepsCheck is doctor's row for a runbook of steps, each of which has a row of its own too.
func (c Config) stepsCheck(name string) health.Result {
	check := "runbook:" + name
	for _, s := range c.stepsOf(name) {
		if _, err := s.program(); err != nil {
			return health.Failure(check, "Its step "+s.name+" cannot be run.", "Mend what the check runbook:"+s.name+" reports.")
		}
	}
	return health.Good(check, "It runs %s, for up to %s.", c[name].overview(), text.Duration(c.timeLimit(name)))
}

// panelChecks reports the runbooks whose steps leave nobody to approve them, for a person's call or for an agent's.
func (c Config) panelChecks(e module.Exam) (results []health.Result) {
	for _, name := range c.names() {
		if e.DB == nil || !c[name].hasSteps() {
			continue
		}
		check, callers := "runbook:"+name+":approvers", []*agent.Agent{{}}
		for _, a := range e.Settings.Agents {
			if slices.Contains(a.Tools, toolsetPrefix+name) {
				callers = append(callers, a)
			}
		}
		for _, a := range callers {
			result, err := e.Settings.Evaluate(e.DB, a, approvals.Query{Tool: toolName(name), Default: approvals.Approve})
			if err != nil {
				return append(results, health.Unreadable(check, err))
			}
			if !result.Unmet {
				continue
			}
			whose := "Its calls"
			if a.ID != "" {
				whose = "The calls of " + a.ID
			}
			results = append(results, health.Failure(check, whose+" are denied, because "+result.Why+".", "Change `approvers` in the [[rules]] for it and its steps."))
			break
		}
	}
	return results
}
