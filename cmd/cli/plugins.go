package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"countersign/channel"
	"countersign/engine"
)

// checkPlugins refuses what the options gave, so that no command, doctor included, passes a
// build that cannot run.
func (p *program) checkPlugins() error {
	return errors.Join(checkKinds(p.plugins.Kinds), engine.CheckToolsets(modules(), p.tools))
}

func checkKinds(kinds []channel.Kind) error {
	var errs []error
	for i, kind := range kinds {
		if kind.Name == "" || kind.Settings == nil {
			errs = append(errs, fmt.Errorf("the kind %q given to cli.Channels needs a Name and a Settings function", kind.Name))
		} else if hasKind(kinds[:i], kind.Name) {
			errs = append(errs, fmt.Errorf("two kinds given to cli.Channels are named %s; rename or remove one", kind.Name))
		}
	}
	return errors.Join(errs...)
}

func hasKind(kinds []channel.Kind, name string) bool {
	return slices.ContainsFunc(kinds, func(k channel.Kind) bool { return strings.EqualFold(k.Name, name) })
}
