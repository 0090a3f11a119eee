package toolbox

import (
	"strings"

	"countersign/engine/tool"
)

// The set of the MCP server NAME is ServedSet + NAME, and its tools' names start with
// NAME + Separator.
const (
	ServedSet = "mcp:"
	Separator = "__"
)

// Prefix returns what starts the names of a set's tools if they are only known once its
// server has been asked, and otherwise "".
func Prefix(set tool.Set) string {
	if server, served := strings.CutPrefix(set.Name, ServedSet); served {
		return server + Separator
	}
	return ""
}
