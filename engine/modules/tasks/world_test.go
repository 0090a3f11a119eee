package tasks_test

import (
	"countersign/engine/module"
	"countersign/engine/modules/tasks"
	"countersign/engine/modules/web"
)

var modules = module.Set{web.Module{}, tasks.Module{}}
