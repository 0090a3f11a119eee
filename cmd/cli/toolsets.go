package cli

import (
	"errors"
	"fmt"

	"countersign/engine/tool"
	"countersign/store/words"
)

// toolsetName has no colon, which is kept for the sets that the settings define.
var toolsetName = words.NewName(`[a-z][a-z0-9_-]*`, 64)

// checkToolsets refuses a set that would reach agents who have not named it, as one without
// a name or with another's does, and one that no agent.toml could name.
func checkToolsets(sets []tool.Set) error {
	var errs []error
	taken := map[string]bool{}
	for _, set := range sets {
		if !toolsetName.MatchString(set.Name) {
			errs = append(errs, fmt.Errorf("the toolset %q needs a Name of up to 64 small letters, digits, - and _, with a letter first", set.Name))
		} else if taken[set.Name] {
			errs = append(errs, fmt.Errorf("two toolsets are named %s; rename the one given to cli.Tools", set.Name))
		}
		taken[set.Name] = true
	}
	return errors.Join(errs...)
}
