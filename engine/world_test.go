package engine_test

import (
	"context"
	"regexp"

	"countersign/channel/channeltest"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/module"
	"countersign/engine/modules/agents"
	"countersign/engine/modules/files"
	"countersign/engine/modules/memory"
	"countersign/engine/modules/security"
	"countersign/engine/modules/shell"
	"countersign/engine/modules/skills"
	"countersign/engine/modules/tasks"
	"countersign/engine/modules/web"
	"countersign/engine/tool"
)

// modules are those whose tools the tests of the core use.
var modules = module.Set{files.Module{}, web.Module{}, memory.Module{}, skills.Module{}, tasks.Module{}, shell.Module{}, agents.Module{}, security.Module{}}

func remembering(key, text string) string { return OrderFor("memory_save", "key", key, "text", text) }

func hangs(ctx context.Context) (tool.Result, error) {
	<-ctx.Done()
	return tool.Result{}, ctx.Err()
}

func codeOn(card channeltest.Post) string {
	return regexp.MustCompile(`approve ([A-Z2-7]{16})`).FindStringSubmatch(card.Text)[1]
}
