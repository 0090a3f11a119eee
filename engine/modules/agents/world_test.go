package agents_test

import (
	"countersign/engine/module"
	"countersign/engine/modules/agents"
	"countersign/engine/modules/files"
	"countersign/engine/modules/shell"
	"countersign/engine/modules/tasks"
	"countersign/engine/modules/web"
)

var modules = module.Set{files.Module{}, web.Module{}, tasks.Module{}, shell.Module{}, agents.Module{}}
