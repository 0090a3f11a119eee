package config

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"countersign/channel"
	"countersign/engine/module"
	"countersign/engine/settings"
	"countersign/store/scrub"
	"countersign/store/text"
)

// decode reads the core's tables and the modules' as the fields of one struct, so that an error
// about a misspelt or misplaced key can suggest any of them.
func (c *Config) decode() error {
	fields, targets := []reflect.StructField{{Name: "File", Type: reflect.TypeFor[File](), Anonymous: true}}, []any{&c.File}
	for i, m := range c.modules.Configurables() {
		name, table := m.NewConfig()
		fields = append(fields, reflect.StructField{
			Name: fmt.Sprint("Module", i), Type: reflect.TypeOf(table).Elem(), Tag: reflect.StructTag(`toml:"` + name + `"`),
		})
		c.tables, targets = append(c.tables, table), append(targets, table)
	}
	all := reflect.New(reflect.StructOf(fields))
	for i, target := range targets {
		all.Elem().Field(i).Set(reflect.ValueOf(target).Elem())
	}
	err := c.source.Decode(all.Interface())
	for i, target := range targets {
		reflect.ValueOf(target).Elem().Set(all.Elem().Field(i))
	}
	return err
}

func (c *Config) toolsets() []module.Toolset { return c.modules.Toolsets(nil, c.tables) }

func (c *Config) checkModules() error {
	against := module.ConfigContext{File: c.source, Tables: c.tables, Path: c.Home.Path, People: c.listable(), Model: c.Model}
	var errs []error
	for i, m := range c.modules {
		for _, configurable := range (module.Set{m}).Configurables() {
			against.Toolsets = slices.Concat(c.modules[:i], c.modules[i+1:]).Toolsets(nil, c.tables)
			errs = append(errs, configurable.CheckConfig(against))
		}
	}
	workspaces := map[string]string{}
	for _, m := range module.Each[module.WorkspaceOwner](c.modules) {
		maps.Copy(workspaces, m.Workspaces(c.tables))
	}
	for _, m := range module.Each[module.ProgramRunner](c.modules) {
		errs = append(errs, m.CheckPrograms(against, workspaces))
	}
	return errors.Join(errs...)
}

var validChannelName = text.NewName(`[a-z][a-z0-9_-]*`, 32)

// reservedChannelNames would be ambiguous in a [people.NAME] table, in an address or in the audit.
var reservedChannelNames = []string{"role", "quiet_hours", "language", "timezone", "cli", "admin", "api", "group"}

// A Channel is one [channels.NAME] table.
type Channel struct {
	Name     string
	Kind     channel.Kind
	Settings channel.Settings

	source settings.Table
}

func (c *Config) readChannels(kinds []channel.Kind) error {
	var tables map[string]settings.Table
	if err := c.ChannelTables.Decode(&tables); err != nil {
		return err
	}
	var errs []error
	for _, name := range c.ChannelTables.Keys() {
		ch, err := readChannel(strings.ToLower(name), tables[name], kinds)
		c.Channels, errs = append(c.Channels, ch), append(errs, err)
	}
	return errors.Join(errs...)
}

func (c *Config) channelNames() (names []string) {
	for _, ch := range c.Channels {
		names = append(names, ch.Name)
	}
	return names
}

func readChannel(name string, table settings.Table, kinds []channel.Kind) (Channel, error) {
	ch := Channel{Name: name, source: table}
	if !validChannelName.MatchString(name) || slices.Contains(reservedChannelNames, name) {
		return ch, table.Errorf("", "cannot be a channel's name; use up to 32 letters, digits, - and _, other than %s", strings.Join(reservedChannelNames, ", "))
	}
	kind := name
	rest, err := table.Take("kind", &kind)
	if err != nil {
		return ch, err
	}
	i := slices.IndexFunc(kinds, func(k channel.Kind) bool { return strings.EqualFold(k.Name, kind) })
	if i < 0 {
		var known []string
		for _, k := range kinds {
			known = append(known, k.Name)
		}
		return ch, table.Errorf("kind", "is %q (the table's name, unless kind is set), and there is no such adapter; %s", kind, text.Suggest(kind, known))
	}
	ch.Kind, ch.Settings = kinds[i], kinds[i].Settings()
	if err := rest.Decode(ch.Settings); err != nil {
		return ch, err
	}
	return ch, table.Blame("", ch.Settings.Check())
}

// Open builds the channel's adapter, once its credentials are resolved.
func (ch Channel) Open(env channel.Env) (channel.Adapter, error) {
	env.Name = ch.Name
	adapter, err := ch.Settings.Open(env)
	return adapter, ch.source.Blame("", err)
}

// Connect resolves one channel's credentials and builds its adapter, for a few requests
// outside the service. Call it once for a channel.
func (c *Config) Connect(ch Channel, env channel.Env, secrets *scrub.Scrubber) (channel.Adapter, error) {
	if err := c.resolveIn("channels."+ch.Name, ch.source, "", ch.Settings, secrets); err != nil {
		return nil, err
	}
	return ch.Open(env)
}
