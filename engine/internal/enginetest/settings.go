package enginetest

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/channel/people"
	"countersign/engine/agent"
	"countersign/engine/budget"
	"countersign/engine/instance"
	"countersign/engine/internal/sandbox"
	"countersign/engine/model"
	"countersign/engine/module"
	"countersign/store"
	"countersign/store/storetest"
)

// Settings returns those in force.
func (w *World) Settings() *instance.Settings {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.settings
}

// ChangeSettings works on a copy of the settings and its agents, as a reload does.
func (w *World) ChangeSettings(change func(*instance.Settings)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	settings := *w.settings
	settings.Agents = nil
	for _, a := range w.settings.Agents {
		copied := *a
		settings.Agents = append(settings.Agents, &copied)
	}
	change(&settings)
	w.settings = &settings
}

// ConfigureOps changes the agent ops, as a new agent.toml would.
func (w *World) ConfigureOps(change func(*agent.Agent)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	settings, ops := *w.settings, *w.settings.Agents[0]
	change(&ops)
	settings.Agents = append([]*agent.Agent{&ops}, settings.Agents[1:]...)
	w.settings = &settings
}

// SetPolicy replaces the policy of ops with one rule.
func (w *World) SetPolicy(tool string, rule approvals.Rule) {
	w.ConfigureOps(func(a *agent.Agent) { a.Policy = approvals.Policy{tool: rule} })
}

// SetTable gives the settings a module's table, in place of any that they had.
func SetTable[T any](s *instance.Settings, table T) {
	s.Tables = append(instance.Tables{&table}, s.Tables...)
}

// CallNano is what a model call costs after [World.SetBudget].
const CallNano = 300_000_000

// SetBudget sets the daily budget, and a price of [CallNano] for each model call.
func (w *World) SetBudget(dollars float64) {
	w.ChangeSettings(func(r *instance.Settings) {
		r.Budget.DailyUSD = dollars
		for _, a := range r.Agents {
			a.Limits.ResponseTokens, a.Parallel = 1000, 8
		}
	})
	w.SetMeter(budget.Rate{Output: 300}, func() model.Usage { return model.Usage{CostNano: CallNano, CostKnown: true} })
}

// Reload reads the agents from their folders, once [WebWorld.UseFolders] has been called.
func (w *World) Reload(context.Context) (err error) {
	if w.Settings().Dir != "" && !w.Frozen {
		w.ChangeSettings(func(r *instance.Settings) {
			var loaded []*agent.Agent
			if loaded, err = agent.LoadAll(r.Dir, r.Context); err == nil {
				r.Agents = loaded
			}
		})
	}
	return err
}

// InFolderWorld is [InWebWorld] with agents that are read from their folders: ops, which manages agents, and research.
func InFolderWorld(t *testing.T, modules module.Set, test func(*testing.T, *WebWorld)) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		hosts := "\nallow_hosts = ['" + w.Site.Listener.Addr().String() + "']\n"
		w.PutFile("ops/agent.toml", "tools = ['agents', 'files', 'tasks', 'web', 'test']"+hosts)
		w.PutFile("research/agent.toml", "tools = ['files', 'tasks', 'web', 'test']"+hosts)
		require.NoError(t, os.Remove(filepath.Join(w.Dir, "review")))
		w.UseFolders()
		test(t, w)
	})
}

// UseFolders has the agents read from their folders, and the model pass its probe. A trial needs both.
func (w *WebWorld) UseFolders() {
	w.ChangeSettings(func(s *instance.Settings) {
		s.Dir = w.Dir
		s.Context = agent.Context{
			Toolsets: w.Host.Modules.Toolsets(nil, nil), People: []string{Alice, Bob, Carol}, Limits: agent.DefaultLimits(),
		}
	})
	require.NoError(w.T, w.Reload(w.T.Context()))
	w.SetScript(PassingProbe(ObeyAnything))
}

// Define writes a file below the agents' folder, and reloads.
func (w *World) Define(path, text string) {
	w.PutFile(path, text)
	require.NoError(w.T, w.Reload(w.T.Context()))
}

// AddPerson adds a member with that account.
func (w *World) AddPerson(name, account string) {
	storetest.Write(w.T, w.DB, func(tx *store.Tx) error {
		all, err := people.All(tx)
		require.NoError(w.T, err)
		return people.Sync(tx, append(all, people.Person{Name: name, Role: people.Member, Accounts: map[string]string{"chat": account}}))
	})
}

// ChangePeople changes the list of people as a reload does, and returns the report of what ended with that.
func (w *World) ChangePeople(change func([]people.Person) []people.Person) (ended []string) {
	storetest.Write(w.T, w.DB, func(tx *store.Tx) (err error) {
		ended, err = w.Control.ChangePeople(tx, func() error {
			all, err := people.All(tx)
			require.NoError(w.T, err)
			return people.Sync(tx, change(all))
		})
		return err
	})
	w.Wait(0)
	return ended
}

// SetGroups replaces the groups as a reload does, and returns the report of what ended with that.
func (w *World) SetGroups(groups people.Groups) (ended []string) {
	w.ChangeSettings(func(s *instance.Settings) {
		s.Context.Groups = groups
		for _, a := range s.Agents {
			a.Groups = groups
		}
	})
	return w.ChangePeople(func(all []people.Person) []people.Person {
		for i, p := range all {
			all[i].Groups = groups.Person(p.Name).Groups
		}
		return all
	})
}

// Without returns the change that removes a person.
func Without(name string) func([]people.Person) []people.Person {
	return func(all []people.Person) []people.Person {
		return slices.DeleteFunc(all, func(p people.Person) bool { return p.Name == name })
	}
}

// NeedSandbox skips the test if no sandbox works here. In CI it fails instead.
func NeedSandbox(t testing.TB) {
	if err := sandbox.Probe(t.Context(), sandbox.Spec{}); err != nil {
		require.NotEqual(t, "true", os.Getenv("CI"), err)
		t.Skip(err)
	}
}
