package module

import (
	"slices"
	"strings"

	"countersign/engine/instance"
	"countersign/engine/tool"
	"countersign/store"
)

// A Set is the modules of a build. Their order is that of toolsets, commands, pages and checks.
type Set []Module

// Each returns the modules that have the capability T.
func Each[T any](modules Set) []T {
	var all []T
	for _, m := range modules {
		if capable, is := m.(T); is {
			all = append(all, capable)
		}
	}
	return all
}

// Configurables returns the owner of each table, in the order of [instance.Tables].
func (s Set) Configurables() []Configurable {
	all := Each[Configurable](s)
	for _, m := range Each[MultiConfigurable](s) {
		all = append(all, m.MoreConfigs()...)
	}
	return all
}

// Schemas returns the tables of all modules.
func (s Set) Schemas() []store.Schema {
	var schemas []store.Schema
	for _, m := range Each[Migrator](s) {
		schemas = append(schemas, m.Schema())
	}
	return schemas
}

// Toolsets returns the sets of all modules. Those that the settings define have a colon in their names, and come last.
func (s Set) Toolsets(h *Host, tables instance.Tables) []Toolset {
	var builtIn, defined []Toolset
	for _, m := range Each[ToolProvider](s) {
		for _, set := range m.Toolsets(h, tables) {
			switch i := slices.IndexFunc(builtIn, func(other Toolset) bool { return other.Name == set.Name }); {
			case strings.Contains(set.Name, ":"):
				defined = append(defined, set)
			case i < 0:
				builtIn = append(builtIn, set)
			default:
				builtIn[i].Tools = slices.Concat(builtIn[i].Tools, set.Tools)
				if set.Withheld != nil {
					builtIn[i].Withheld = set.Withheld
				}
			}
		}
	}
	return append(builtIn, defined...)
}

// Tools is a module of plain toolsets, such as those that a custom build adds.
type Tools []tool.Set

// Name implements [Module].
func (Tools) Name() string { return "tools" }

// Toolsets implements [ToolProvider].
func (t Tools) Toolsets(*Host, instance.Tables) []Toolset {
	sets := make([]Toolset, len(t))
	for i, set := range t {
		sets[i].Set = set
	}
	return sets
}
