package control

import (
	"countersign/engine/mcp"
	"countersign/store"
)

// AcceptTools accepts the changes with that code among the tools that an MCP server offers.
func (c *Control) AcceptTools(tx *store.Tx, by Actor, server string, tools []mcp.Definition, code string) ([]mcp.Change, error) {
	if err := by.mustBeApprover("accept a changed tool"); err != nil {
		return nil, err
	}
	return mcp.AcceptCode(tx, by.Stamp, server, tools, code)
}
