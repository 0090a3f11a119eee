package shell_test

import (
	"countersign/engine/module"
	"countersign/engine/modules/files"
	"countersign/engine/modules/shell"
	"countersign/engine/modules/web"
)

var modules = module.Set{files.Module{}, web.Module{}, shell.Module{}}
