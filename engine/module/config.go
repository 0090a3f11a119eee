package module

import (
	"countersign/engine/instance"
	"countersign/engine/model"
	"countersign/engine/settings"
)

// A Configurable module has a table in countersign.toml. The program decodes it, and resolves each
// channel.Secret in it. The module gets it back with [instance.Table].
type Configurable interface {
	// NewConfig returns the table's name, and a pointer to its defaults.
	NewConfig() (table string, defaults any)
	// CheckConfig refuses settings that cannot work. It may complete them, for example by making paths absolute.
	CheckConfig(ConfigContext) error
}

// A MultiConfigurable module has further tables in countersign.toml, beside the one of its own.
type MultiConfigurable interface{ MoreConfigs() []Configurable }

// ConfigContext is what a module's table is checked against.
type ConfigContext struct {
	// File is all of countersign.toml, which gives an error its line.
	File   settings.Table
	Tables instance.Tables
	// Path resolves a path against the home.
	Path func(string) string
	// People are what a list of people may name: each person, and each group with its prefix.
	People []string
	Model  model.Config
	// Toolsets are those of the other modules.
	Toolsets []Toolset
}

// A WorkspaceOwner lets foreign code write to folders other than the agents' workspaces.
type WorkspaceOwner interface {
	// Workspaces returns those folders, by the name of what writes to each.
	Workspaces(instance.Tables) map[string]string
}

// A ProgramRunner runs the operator's programs, which must not lie where foreign code can write.
type ProgramRunner interface {
	// CheckPrograms is called after every CheckConfig, with the folders of every [WorkspaceOwner].
	CheckPrograms(c ConfigContext, workspaces map[string]string) error
}

// A Resolver has credentials that are not fields of type channel.Secret.
type Resolver interface {
	// Resolve passes each reference to read, with its table, such as "mcp.github", and its key there.
	Resolve(tables instance.Tables, read func(table, key, reference string) (string, error)) error
	// Hide is then told of the files that hold credentials, which no sandbox may show.
	Hide(tables instance.Tables, files []string)
}

// A LastGood module has its table stored with the last good settings, which the CLI goes by while
// countersign.toml is invalid. The table must hold no credential.
type LastGood interface {
	// StoredAs returns the table's key in the stored JSON, such as "Digest". It need not be the table's
	// name, and must not change after a release.
	StoredAs() string
}
