package engine

import (
	"errors"
	"fmt"

	"countersign/engine/internal/toolbox"
	"countersign/engine/internal/tools/agents"
	"countersign/engine/internal/tools/files"
	"countersign/engine/internal/tools/memories"
	"countersign/engine/internal/tools/shell"
	"countersign/engine/internal/tools/skills"
	"countersign/engine/internal/tools/tasks"
	"countersign/engine/internal/tools/web"
	"countersign/engine/internal/tools/websearch"
	"countersign/engine/tool"
	"countersign/store/text"
)

// toolsetName has no colon, which is kept for the sets that the settings define.
var toolsetName = text.NewName(`[a-z][a-z0-9_-]*`, 64)

// Toolsets returns the built-in tools.
func Toolsets() []tool.Set {
	return append([]tool.Set{
		shell.Guard(files.Set()), with(web.Set(), websearch.Tool()), with(memories.Set(), skills.Tools()...), tasks.Set(), shell.Set(),
	}, agents.Sets()...)
}

func with(set tool.Set, more ...tool.Tool) tool.Set {
	set.Tools = append(set.Tools, more...)
	return set
}

// CheckToolsets says what keeps further sets from being used beside the built-in ones. A set
// without a name, or with another's, would reach agents who have not named it.
func CheckToolsets(more []tool.Set) error {
	if len(more) == 0 {
		return nil
	}
	all := append(Toolsets(), new(Engine).loader())
	taken := map[string]bool{}
	for _, set := range all {
		taken[set.Name] = true
	}
	_, err := toolbox.New(append(all, more...))
	errs := []error{err}
	for _, set := range more {
		if !toolsetName.MatchString(set.Name) {
			errs = append(errs, fmt.Errorf("the toolset %q needs a Name of up to 64 small letters, digits, - and _, with a letter first", set.Name))
		} else if taken[set.Name] {
			errs = append(errs, fmt.Errorf("two toolsets are named %s; rename yours", set.Name))
		}
		taken[set.Name] = true
		for _, t := range set.Tools {
			if err := toolbox.CheckSchema(t.Schema); err != nil {
				errs = append(errs, fmt.Errorf("the Schema of the tool %s is faulty: %w", t.Name, err))
			}
		}
	}
	return errors.Join(errs...)
}
