package app

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"

	"countersign/cmd/internal/config"
	"countersign/engine/agent"
	"countersign/engine/control"
	"countersign/store"
)

// startReadings is how often the settings are read at the start, if folders keep moving meanwhile.
const startReadings = 5

// FollowFolders puts c in force, and updates the database for agents' folders that were renamed, removed
// or replaced. No run may be under way, so it changes nothing unless mayWrite confirms that in the transaction.
func (a *App) FollowFolders(ctx context.Context, c *config.Config, mayWrite func() (bool, error)) error {
	a.Use(c)
	return a.DB.Write(ctx, func(tx *store.Tx) error {
		if may, err := mayWrite(); err != nil || !may {
			return err
		}
		plan, err := control.CompareFolders(tx, c.Home.Agents())
		if err != nil || plan.Empty() {
			return err
		}
		if len(plan.Moves) > 0 {
			// People are stored first, so that the notice goes to those who are listed now.
			if err := a.SyncPeople(tx); err != nil {
				return err
			}
		}
		return a.Control.FollowFolders(tx, plan)
	})
}

// UseKnownAgents is [App.Use], after adding the agents' former ids to c.
func (a *App) UseKnownAgents(c *config.Config) error {
	known, err := control.Known(a.DB)
	c.Instance.Former = known.Former
	a.Use(c)
	return err
}

// identifyAgents returns the settings to start with, once the database knows their agents.
func (r *running) identifyAgents(ctx context.Context) (*config.Config, error) {
	c := r.Service.Config
	for range startReadings {
		if err := r.FollowFolders(ctx, c, func() (bool, error) { return true, nil }); err != nil {
			return nil, err
		}
		known, err := control.Known(r.DB)
		if err != nil {
			return nil, err
		}
		unknown := slices.ContainsFunc(c.Instance.Agents, func(a *agent.Agent) bool { return !known.Has(a) })
		if !unknown && len(known.Folders) == len(c.Instance.Agents) {
			for _, a := range c.Instance.Agents {
				*a.Folder = known.Folders[a.ID] // with the key that it may just have been given
			}
			c.Instance.Former = known.Former
			return c, nil
		}
		if c, err = config.Load(c.Home, r.Plugins); err != nil {
			return nil, err
		}
	}
	return nil, errors.New("the agents' folders keep changing; start again when they are in place")
}

// errAgentBusy means that an agent which is to be renamed has a step or a call under way.
var errAgentBusy = errors.New("the agent is at work")

// followFolders renames agents in the database and in the settings in force, which works even
// while the files' settings are invalid. It reports whether it must be called again.
func (r *running) followFolders(ctx context.Context) (waiting bool) {
	err := r.tryFollowFolders(ctx)
	if err == nil {
		r.engine.Vacate(nil)
	} else if !errors.Is(err, errAgentBusy) && ctx.Err() == nil {
		slog.Error("the database could not follow the agents' folders, which will be tried again", "error", err)
	}
	return err != nil
}

func (r *running) tryFollowFolders(ctx context.Context) error {
	before := r.App.Config()
	plan, err := control.CompareFolders(r.DB, before.Home.Agents())
	if err != nil {
		return err
	}
	if !plan.Empty() {
		if err := r.DB.Write(ctx, func(tx *store.Tx) error { return r.renameAgents(tx, before) }); err != nil {
			r.Use(before)
			return err
		}
		r.modelsBehind = true
		if len(plan.Moves) > 0 {
			slog.Info("reloaded", "agents", r.Agents().IDs(), "moved", plan.Moves)
		}
	}
	if r.modelsBehind {
		// The moved agents stay halted until each has its own model under its new id.
		if err := r.router.Apply(ctx, routerSettings(r.App.Config())); err != nil {
			return err
		}
		r.modelsBehind = false
		r.DB.WakeAll()
	}
	return nil
}

func (r *running) renameAgents(tx *store.Tx, before *config.Config) error {
	plan, err := control.CompareFolders(tx, before.Home.Agents())
	if err != nil || plan.Empty() {
		return err
	}
	halted := r.engine.Vacate(plan.IDs())
	calling, err := control.RunsApprovedCall(tx, plan.IDs())
	if err != nil {
		return err
	}
	if !halted || calling {
		return errAgentBusy
	}
	if err := r.Control.FollowFolders(tx, plan); err != nil {
		return err
	}
	known, err := control.Known(tx)
	if err != nil {
		return err
	}
	next, renamed := *before, *before.Instance
	renamed.Registry = *plan.Follow(&before.Instance.Registry)
	renamed.Former, next.Instance = known.Former, &renamed
	// This happens inside the transaction, so that no other one sees the new ids with the old registry.
	r.Use(&next)
	return r.saveLastGood(tx, &next)
}

// keepKnownAgents replaces those agents in c that the database does not know yet with the ones in
// force, so that the other settings need not wait for a rename. It reports whether c differed from the database.
func (r *running) keepKnownAgents(c *config.Config) (ahead bool) {
	inForce := r.Agents()
	known, err := control.Known(r.DB)
	if err != nil {
		slog.Error("the agents' identities cannot be read, so the agents stay as they are", "error", err)
		c.Instance.Agents, c.Instance.Default, c.Instance.Former = inForce.Agents, inForce.Default, inForce.Former
		return true
	}
	c.Instance.Former = known.Former
	read := len(c.Instance.Agents)
	agents := slices.DeleteFunc(c.Instance.Agents, func(a *agent.Agent) bool { return !known.Has(a) })
	if c.Instance.Agents = agents; len(agents) == read && read == len(known.Folders) {
		return false
	}
	for _, a := range inForce.Agents {
		if c.Instance.Get(a.ID) == nil {
			agents = append(agents, a)
		}
	}
	slices.SortFunc(agents, func(a, b *agent.Agent) int { return strings.Compare(a.ID, b.ID) })
	c.Instance.Agents, c.Instance.Default = agents, inForce.Default
	return true
}
