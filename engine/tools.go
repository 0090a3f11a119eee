package engine

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"countersign/engine/instance"
	"countersign/engine/internal/prompt"
	"countersign/engine/internal/toolbox"
	"countersign/engine/module"
	"countersign/store/text"
)

// A toolCache holds the tools of the settings and connections that were last asked about.
type toolCache struct {
	mu       sync.Mutex
	settings *instance.Settings
	revision int64
	box      *toolbox.Box
}

// tools returns every tool that there is now.
func (e *Engine) tools() *toolbox.Box {
	c, settings := &e.toolCache, e.Settings()
	c.mu.Lock()
	defer c.mu.Unlock()
	var live []toolbox.Set
	var revision int64
	for _, each := range e.connections {
		sets, n := each.Toolsets()
		live, revision = append(live, sets...), revision+n
	}
	if c.settings == settings && c.revision == revision {
		return c.box
	}
	fixed := slices.DeleteFunc(e.Modules.Toolsets(e.Host, settings.Tables), func(set toolbox.Set) bool { return set.Prefix != "" })
	box, err := toolbox.New(slices.Concat([]toolbox.Set{e.loader()}, fixed, live))
	if err != nil { // loading the settings and listing a server's tools refuse what leads here
		slog.Error("some tools cannot be used", "error", err)
	}
	c.settings, c.revision, c.box = settings, revision, box
	return box
}

// prepareToolsets lets each of the agent's toolsets prepare for it, once in each process.
func (r *runner) prepareToolsets() {
	if r.agent == nil || r.agent.Moved() || r.dryRun() {
		return
	}
	for _, set := range r.tools().Sets(r.agent.Tools) {
		if set.Prepare == nil {
			continue
		}
		if _, done := r.prepared.LoadOrStore([2]string{r.agent.Key(), set.Name}, true); !done {
			set.Prepare(r.service, r.agent.ID)
		}
	}
}

// toolsetName has no colon, which is kept for the sets that the settings define.
var toolsetName = text.NewName(`[a-z][a-z0-9_-]*`, 64)

// CheckToolsets says what keeps further sets from being used beside the built-in ones. A set
// without a name, or with another's, would reach agents who have not named it.
func CheckToolsets(builtIn module.Set, more module.Tools) error {
	if len(more) == 0 {
		return nil
	}
	all := append(builtIn.Toolsets(nil, nil), prompt.Loader{}.Set())
	taken := map[string]bool{}
	for _, set := range all {
		taken[set.Name] = true
	}
	_, err := toolbox.New(append(all, more.Toolsets(nil, nil)...))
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
