// Package config reads a home's files into the settings of each package. It knows how
// the tables fit together; what is in each is its own package's business.
package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/cmd/internal/admin"
	"countersign/cmd/internal/backup"
	"countersign/cmd/internal/liveness"
	"countersign/engine/agent"
	"countersign/engine/budget"
	"countersign/engine/instance"
	"countersign/engine/model"
	"countersign/engine/module"
	"countersign/engine/retention"
	"countersign/engine/settings"
	"countersign/store/health"
	"countersign/store/text"
	"countersign/taskboard"
	"countersign/taskboard/taskfile"
)

const maxConfigBytes = 1 << 20

// ErrNoConfig is wrapped by the error for a home without countersign.toml.
var ErrNoConfig = errors.New("there is no configuration")

// Plugins is what a build of the program has been given.
type Plugins struct {
	Kinds   []channel.Kind
	Modules module.Set
}

// File is countersign.toml.
type File struct {
	Timezone      string                  `toml:"timezone"`
	DefaultAgent  string                  `toml:"default_agent"`
	StrictTaint   bool                    `toml:"strict_taint"`
	Model         model.Config            `toml:"model"`
	Providers     map[string]model.Config `toml:"providers"`
	Transcription *model.Transcription    `toml:"transcription"`
	Limits        agent.Limits            `toml:"limits"`
	Approvals     approvals.Config        `toml:"approvals"`
	Policy        approvals.Policy        `toml:"policy"`
	Delivery      relay.Config            `toml:"delivery"`
	Tasks         taskboard.Config        `toml:"tasks"`
	Nudges        taskboard.Nudges        `toml:"nudges"`
	Rules         []approvals.Condition   `toml:"rules"`
	Budget        budget.Config           `toml:"budget"`
	Admin         admin.Config            `toml:"admin"`
	Backup        backup.Config           `toml:"backup"`
	Heartbeat     liveness.Config         `toml:"heartbeat"`
	Retention     retention.Config        `toml:"retention"`

	ChannelTables settings.Table   `toml:"channels"`
	PeopleTables  settings.Table   `toml:"people"`
	Groups        map[string]Group `toml:"groups"`
}

// A Config is a home's settings and agents, checked against each other. Its credentials
// are references until [Config.Resolve] has been called.
type Config struct {
	File
	Home     Home
	Channels []Channel
	People   []people.Person
	// Instance is what the engine and the modules work by.
	Instance *instance.Settings

	// Vault returns a secret's value. Without it, "secret:" credentials do not resolve.
	Vault func(name string) (string, error)
	// KeyReferences hold each model server's api_key as written, by its table, unless that is the key
	// itself. CredentialFiles are the files that were read. [Config.Resolve] sets both.
	KeyReferences   map[string]string
	CredentialFiles []string

	source  settings.Table
	modules module.Set
	tables  instance.Tables
	locales map[string]instance.Locale
	// readings are set by [Config.Resolve].
	readings []reading
}

// Load reads and checks a home. It reads no credential, so commands that need none work
// in a shell that has none.
func Load(home Home, plugins Plugins) (*Config, error) {
	text, err := readConfigFile(home)
	if err != nil {
		return nil, err
	}
	return Parse(home, text, plugins)
}

func readConfigFile(home Home) (string, error) {
	text, err := text.ReadFile(home.ConfigFile(), maxConfigBytes)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", explainAbsence(home)
	case errors.Is(err, syscall.ENOTDIR):
		return "", fmt.Errorf("the home %s is not a folder; name the folder that holds countersign.toml", home)
	}
	return text, err
}

// explainAbsence returns the error for a missing countersign.toml. It does not wrap [ErrNoConfig] if
// there is a broken link or a misnamed file, since the first run must not set up such a home anew.
func explainAbsence(home Home) error {
	if target, err := os.Readlink(home.ConfigFile()); err == nil {
		return fmt.Errorf("%s is a link to %s, which does not exist; mend or remove the link", home.ConfigFile(), target)
	}
	entries, _ := os.ReadDir(string(home)) // the home itself may be absent
	if err := settings.Misnamed(string(home), entries, filepath.Base(home.ConfigFile())); err != nil {
		return err
	}
	return fmt.Errorf("%w at %s; `countersign run` makes one, and --home names another folder", ErrNoConfig, home.ConfigFile())
}

// Parse is [Load] for a countersign.toml that has the given text.
func Parse(home Home, text string, plugins Plugins) (*Config, error) {
	c, err := parseTables(home, text, plugins)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(c.checkRoutes(), c.readAgents()); err != nil {
		return nil, err
	}
	return c, nil
}

// parseTables reads each table by itself. Beside an error, it may return as much as it has read.
func parseTables(home Home, text string, plugins Plugins) (*Config, error) {
	source, err := settings.Parse(home.ConfigFile(), []byte(text))
	if err != nil {
		return nil, err
	}
	c := &Config{Home: home, source: source, modules: plugins.Modules, File: File{
		Limits: agent.DefaultLimits(), Approvals: approvals.DefaultConfig(), Delivery: relay.DefaultConfig(),
		Tasks: taskboard.DefaultConfig(), Nudges: taskboard.DefaultNudges(), Admin: admin.DefaultConfig(),
		Budget: budget.DefaultConfig(),
		Backup: backup.DefaultConfig(), Heartbeat: liveness.DefaultConfig(), Retention: retention.DefaultConfig(),
	}}
	for _, kind := range plugins.Kinds {
		if source.Has(kind.Name) {
			return nil, source.Errorf(kind.Name, "is not a setting; a channel's table is written [channels.%s]", kind.Name)
		}
	}
	// The later checks build on these, and would only repeat their errors.
	if err := errors.Join(c.decode(), c.readChannels(plugins.Kinds)); err != nil {
		return c, err
	}
	return c, errors.Join(c.readPeople(), c.readGroups(), c.readZone(), c.checkTables())
}

// Names returns the agents, people and channels that a task file may refer to.
func (c *Config) Names() taskboard.Names {
	return taskboard.Names{Agents: c.Instance.IDs(), Idle: c.Instance.Idle(), People: c.listable(), Channels: c.Delivery.Channels}
}

// TaskContext returns what a task file is checked against.
func (c *Config) TaskContext() taskfile.Context {
	checkCall := func(call taskboard.RunbookCall) error { return module.CheckRunbookCall(c.toolsets(), call) }
	return taskfile.Context{Names: c.Names(), Zone: c.Instance.Zone, DefaultAgent: c.Instance.Default, CheckCall: checkCall, FindCalendar: c.Home.Calendars().Find}
}

func (c *Config) readZone() (err error) {
	c.Approvals.Zone = time.Local
	if c.Timezone != "" {
		c.Approvals.Zone, err = text.Zone(c.Timezone)
	}
	return c.source.Blame("timezone", err)
}

func (c *Config) checkTables() error {
	return errors.Join(
		c.readProviders(),
		c.checkTranscription(),
		c.source.Blame("backup", c.Backup.Check()),
		c.source.Blame("heartbeat", c.Heartbeat.Check()),
		c.source.Blame("retention", c.Retention.Check()),
		c.source.Blame("limits", c.Limits.Check()),
		c.source.Blame("tasks", c.Tasks.Check()),
		c.source.Blame("admin", c.Admin.Check()),
		c.source.Blame("budget", c.Budget.Check()),
		c.source.Blame("approvals", c.Approvals.Check()),
		c.checkModules(),
		agent.CheckRules(c.source, c.Rules, c.agentContext()),
		agent.CheckPolicy(c.source, c.Policy, c.toolsets()))
}

func (c *Config) checkTranscription() error {
	if c.Transcription == nil {
		return nil
	}
	return c.source.Blame("transcription", c.Transcription.Check())
}

// checkRoutes checks the settings that name channels and people, and fills in their defaults.
func (c *Config) checkRoutes() error {
	names := c.channelNames()
	c.Delivery.Channels, c.Delivery.Zone = names, c.Approvals.Zone
	if c.Delivery.Fallback == nil {
		c.Delivery.Fallback = slices.Clone(names)
	}
	errs := []error{c.source.CheckNames("delivery.fallback", "channel", c.Delivery.Fallback, names)}
	switch {
	case c.Approvals.Channels == nil:
		c.Approvals.Channels = slices.Clone(names)
	case len(c.Approvals.Channels) == 0:
		errs = append(errs, c.source.Errorf("approvals.channels", "is empty; list a channel, or remove the key to use all"))
	}
	errs = append(errs, c.source.CheckNames("approvals.channels", "channel", c.Approvals.Channels, names))
	for _, a := range c.Delivery.Notify {
		if entry := a.Entry(); entry != "" {
			errs = append(errs, c.source.CheckNames("delivery.notify", "person", []string{entry}, c.listable()))
		} else {
			errs = append(errs, c.source.CheckNames("delivery.notify", "channel", []string{a.Channel}, names))
		}
	}
	return errors.Join(errs...)
}

func (c *Config) agentContext() agent.Context {
	return agent.Context{Toolsets: c.toolsets(), People: c.listable(), Groups: c.members(), Limits: c.Limits, Providers: model.ProvidersOf(c.Model, c.Providers)}
}

func (c *Config) readAgents() error {
	agents, err := agent.LoadAll(c.Home.Agents(), c.agentContext())
	if err != nil {
		return err
	}
	return c.setInstance(agents)
}

func (c *Config) setInstance(agents []*agent.Agent) error {
	c.Instance = &instance.Settings{
		Registry: agent.Registry{Agents: agents, Default: strings.ToLower(c.DefaultAgent), Dir: c.Home.Agents(), Context: c.agentContext()},
		Policy:   c.Policy, Rules: c.Rules, Budget: c.Budget, Zone: c.Approvals.Zone, Tasks: c.Tasks, Nudges: c.Nudges,
		Grace: c.Delivery.Grace, TasksDir: c.Home.Tasks(), Tables: c.tables, StrictTaint: c.StrictTaint, Locales: c.locales,
	}
	c.Instance.Calendars = c.Home.Calendars()
	if c.DefaultAgent == "" {
		c.Instance.Default = agent.Sole(agents)
	}
	if c.DefaultAgent != "" && c.Instance.Get(c.Instance.Default) == nil {
		return c.source.Errorf("default_agent", "names %q, which has no folder in %s%c; %s. After renaming a folder, write its new name here",
			c.DefaultAgent, c.Home.Agents(), os.PathSeparator, text.Suggest(c.DefaultAgent, c.Instance.IDs()))
	}
	return nil
}

// An Inspection is as much of a home's settings as can be read.
type Inspection struct {
	// Config is never nil. Unless Valid, it serves only to try the credentials.
	Config *Config
	// Valid means that countersign.toml is valid. The registry then holds the valid agents,
	// and Whole means that every agent is valid.
	Valid, Whole bool
	Results      []health.Result
}

// Inspect is [Load] with a result for each mistake. It goes on as far as it can.
func Inspect(home Home, plugins Plugins) Inspection {
	var c *Config
	text, err := readConfigFile(home)
	if err == nil {
		c, err = parseTables(home, text, plugins)
	}
	against, tablesRead := agent.Context{Toolsets: plugins.Modules.Toolsets(nil, nil), Limits: agent.DefaultLimits()}, err == nil
	if c != nil {
		against.Toolsets = c.toolsets()
	}
	if tablesRead {
		against, err = c.agentContext(), c.checkRoutes()
	}
	agents, agentResults := agent.Inspect(home.Agents(), against, !tablesRead)
	agentsRight := !slices.ContainsFunc(agentResults, func(r health.Result) bool { return r.Status == health.Fail })
	if tablesRead {
		// The default agent may be missing only because it is wrong.
		if missing := c.setInstance(agents); agentsRight {
			err = errors.Join(err, missing)
		}
	}
	if c == nil {
		c = &Config{Home: home}
	}
	return Inspection{Config: c, Valid: err == nil, Whole: err == nil && agentsRight, Results: append(fileResults(home, err), agentResults...)}
}

func fileResults(home Home, err error) []health.Result {
	switch {
	case err == nil:
		return []health.Result{health.Good("config", "%s is valid.", home.ConfigFile())}
	case errors.Is(err, ErrNoConfig):
		return []health.Result{health.Failure("config", home.ConfigFile()+" does not exist.", "Run `countersign init`, or name another folder with --home.")}
	}
	var results []health.Result
	for mistake := range strings.SplitSeq(err.Error(), "\n") {
		results = append(results, health.Failure("config", mistake, "Correct the file. Until then the service does not start, and a running one keeps its last good settings."))
	}
	return results
}
