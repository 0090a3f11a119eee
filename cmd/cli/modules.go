package cli

import (
	"countersign/engine/module"
	"countersign/engine/modules/agents"
	"countersign/engine/modules/browser"
	"countersign/engine/modules/digest"
	"countersign/engine/modules/files"
	"countersign/engine/modules/markets"
	"countersign/engine/modules/mcp"
	"countersign/engine/modules/memory"
	"countersign/engine/modules/remote"
	"countersign/engine/modules/results"
	"countersign/engine/modules/runbook"
	"countersign/engine/modules/search"
	"countersign/engine/modules/security"
	"countersign/engine/modules/shell"
	"countersign/engine/modules/skills"
	"countersign/engine/modules/sql"
	"countersign/engine/modules/tasks"
	"countersign/engine/modules/web"
	"countersign/engine/modules/webhooks"
)

// modules lists the features of every build. Their order is that of toolsets, chat commands, tabs and checks.
func modules() module.Set {
	return module.Set{
		runbook.Module{},
		files.Module{},
		web.Module{},
		search.Module{},
		browser.Module{},
		sql.Module{},
		remote.Module{},
		markets.Module{},
		results.Module{},
		memory.Module{},
		skills.Module{},
		tasks.Module{},
		shell.Module{},
		agents.Module{},
		security.Module{},
		mcp.Module{},
		webhooks.Module{},
		digest.Module{},
	}
}
