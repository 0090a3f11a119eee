package web_test

import (
	"countersign/engine/module"
	"countersign/engine/modules/web"
)

var modules = module.Set{web.Module{}}
