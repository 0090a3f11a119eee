package sql

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"countersign/engine/instance"
	"countersign/engine/internal/writable"
	"countersign/engine/module"
	"countersign/engine/modules/sql/internal/client"
	"countersign/engine/settings"
	"countersign/store/text"
)

const (
	defaultTimeout = 30 * time.Second
	// longestTimeout leaves room, within the ten minutes of a tool call, to wait for a turn and to commit.
	longestTimeout     = 4 * time.Minute
	longestDescription = 2000
)

// Config is the [databases] table.
type Config map[string]Database

// A Database is one [databases.NAME] table.
type Database struct {
	// URL and WriteURL are credentials, unless they are typed out and have no password.
	URL      string `toml:"url"`
	WriteURL string `toml:"write_url"`
	// Description tells the model what the database holds.
	Description string        `toml:"description"`
	Timeout     time.Duration `toml:"timeout"`

	// CheckConfig, CheckPrograms and Resolve derive the rest.
	name           string
	reader, writer access
	folders        writable.Folders
	// file gives the line of a URL that turns out to be wrong once it is resolved.
	file settings.Table
}

// An access is one of a database's URLs, once it is resolved.
type access struct {
	target client.Target
	// err is about the URL itself. The core reports a credential that it cannot read.
	err error
}

func configOf(tables instance.Tables) Config { return instance.Table[Config](tables) }

func (c Config) names() []string { return slices.Sorted(maps.Keys(c)) }

func (d Database) isWritable() bool { return d.WriteURL != "" }

// table is the database's name in countersign.toml.
func (d Database) table() string { return "databases." + d.name }

// source names the database where cards and marks say what foreign text was read.
func (d Database) source() string { return "the database " + d.name }

// NewConfig implements [module.Configurable].
func (Module) NewConfig() (string, any) { return "databases", new(Config) }

var validName = text.NewName(`[a-z0-9][a-z0-9_-]*`, 40)

// CheckConfig implements [module.Configurable].
func (Module) CheckConfig(c module.ConfigContext) error {
	config := configOf(c.Tables)
	var errs []error
	for _, name := range config.names() {
		d := config[name]
		d.name, d.file, d.folders.Home = name, c.File, c.Path(".")
		d.URL, d.WriteURL, d.Description = strings.TrimSpace(d.URL), strings.TrimSpace(d.WriteURL), strings.TrimSpace(d.Description)
		if !c.File.Has(d.table() + ".timeout") {
			d.Timeout = cmp.Or(d.Timeout, defaultTimeout)
		}
		errs = append(errs, d.check(), d.checkTyped("url", d.URL), d.checkTyped("write_url", d.WriteURL))
		config[name] = d
	}
	return errors.Join(errs...)
}

func (d Database) check() error {
	switch {
	case !validName.MatchString(d.name):
		return d.file.Errorf(d.table(), "cannot be a database's name; use up to 40 small letters, digits, - and _")
	case d.URL == "":
		return d.wrong("url", "is missing; store the reading account's URL with `countersign secret set %s-reader`, and write \"secret:%[1]s-reader\"", d.name)
	case d.Timeout < time.Second || d.Timeout > longestTimeout:
		return d.wrong("timeout", "must be from 1s to %s", text.Duration(longestTimeout))
	case len(d.Description) > longestDescription:
		return d.wrong("description", "is over %d bytes, and is sent with every request; put the details in a skill", longestDescription)
	}
	return nil
}

// checkTyped checks a URL that is typed out, and leaves a reference to Resolve.
func (d Database) checkTyped(key, value string) error {
	scheme, _, _ := strings.Cut(strings.ToLower(value), ":")
	if value == "" || slices.Contains([]string{"secret", "env", "file"}, scheme) {
		return nil
	}
	return d.parse(key, value).err
}

func (d Database) wrong(key, format string, args ...any) error {
	return d.file.Errorf(d.table()+"."+key, format, args...)
}

func (d Database) parse(key, url string) access {
	target, err := client.Parse(url, d.path)
	if err != nil {
		return access{err: d.wrong(key, "%v", err)}
	}
	return access{target: target}
}

// CheckPrograms implements [module.ProgramRunner], only to learn the workspaces, in which no SQLite file may lie.
func (Module) CheckPrograms(c module.ConfigContext, workspaces map[string]string) error {
	config := configOf(c.Tables)
	for name, d := range config {
		d.folders.Servers = workspaces
		config[name] = d
	}
	return nil
}

// Resolve implements [module.Resolver].
func (Module) Resolve(tables instance.Tables, read func(table, key, reference string) (string, error)) error {
	config := configOf(tables)
	var errs []error
	for _, name := range config.names() {
		d := config[name]
		d.name = name // the credentials of an invalid file are resolved too, so that they are masked
		resolve := func(key, value string) access {
			if typed := d.parse(key, value); value == "" || typed.err == nil && typed.target.Password == "" {
				return access{target: typed.target}
			}
			url, err := read(d.table(), key, value)
			if err != nil {
				errs = append(errs, err)
				return access{}
			}
			return d.parse(key, url)
		}
		d.reader, d.writer = resolve("url", d.URL), resolve("write_url", d.WriteURL)
		if r, w := d.reader.target.Dialect, d.writer.target.Dialect; r != "" && w != "" && r != w {
			d.writer = access{err: d.wrong("write_url", "is for %s, but url is for %s; both must lead to the same data", w, r)}
		}
		errs, config[name] = append(errs, d.reader.err, d.writer.err), d
	}
	return errors.Join(errs...)
}

// Hide implements [module.Resolver]. The module runs nothing in a sandbox.
func (Module) Hide(instance.Tables, []string) {}
