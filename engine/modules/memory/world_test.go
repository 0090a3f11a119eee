package memory_test

import (
	"countersign/engine/module"
	"countersign/engine/modules/memory"
	"countersign/engine/modules/web"
)

var modules = module.Set{web.Module{}, memory.Module{}}
