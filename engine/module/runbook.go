package module

import (
	"strings"

	"countersign/engine/internal/toolbox"
	"countersign/taskboard"
)

// CheckRunbookCall refuses a call unless one of the sets is that runbook, and takes those values.
func CheckRunbookCall(sets []Toolset, call taskboard.RunbookCall) error {
	return checkRunbookCall(sets, call, func(string) bool { return false })
}

// CheckRunbookTemplate is [CheckRunbookCall] for a call that is completed later. A value with a
// {placeholder} in it is not checked, but its name is.
func CheckRunbookTemplate(sets []Toolset, call taskboard.RunbookCall) error {
	return checkRunbookCall(sets, call, func(value string) bool { return strings.Contains(value, "{") })
}

func checkRunbookCall(sets []Toolset, call taskboard.RunbookCall, unfilled func(string) bool) error {
	set, err := toolbox.FindRunbook(sets, call.Runbook)
	if err != nil {
		return err
	}
	return set.Runbook.Check(call.Values, unfilled)
}
