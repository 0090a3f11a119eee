package gate

import (
	"encoding/json"

	"countersign/approvals"
)

// command returns the shell command that the call runs, if any. The text comes from the arguments,
// because the policy is also asked before the call is planned, and again before an approved call starts.
func (c *Call) command() approvals.Command {
	var args struct{ Command string }
	if c.Tool.Name != c.Tool.Set.CommandTool || json.Unmarshal(c.Input.Args, &args) != nil {
		return approvals.Command{}
	}
	code := c.Plan.Code
	return approvals.Command{Text: args.Command, Scripts: code.Scripts, Unknown: code.Unknown, Hidden: code.Hidden}
}
