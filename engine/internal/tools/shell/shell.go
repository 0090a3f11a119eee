// Package shell is the toolset that runs code in the sandbox.
package shell

import "countersign/engine/tool"

// Set returns the toolset "shell".
func Set() tool.Set { return tool.Set{Name: "shell"} }
