package config

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"countersign/engine/module"
)

// decode reads the core's tables and the modules' as the fields of one struct, so that an error
// about a misspelt or misplaced key can suggest any of them.
func (c *Config) decode() error {
	fields, targets := []reflect.StructField{{Name: "File", Type: reflect.TypeFor[File](), Anonymous: true}}, []any{&c.File}
	for i, m := range module.Each[module.Configurable](c.modules) {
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
	against := module.ConfigContext{File: c.source, Tables: c.tables, Path: c.Home.Path, People: c.names(), Model: c.Model}
	var errs []error
	for i, m := range c.modules {
		if configurable, is := m.(module.Configurable); is {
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
