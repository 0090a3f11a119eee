package config

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"countersign/channel/people"
	"countersign/engine/settings"
)

// A Group is a [groups.NAME] table.
type Group struct {
	Members []string `toml:"members"`
}

// readGroups checks the groups, puts their names in lower case, and gives each person theirs.
func (c *Config) readGroups() error {
	var errs []error
	written := c.Groups
	c.Groups = map[string]Group{}
	for _, name := range slices.Sorted(maps.Keys(written)) {
		key, group := "groups."+name, written[name]
		errs = append(errs, c.source.Blame(key, people.CheckGroupName(strings.ToLower(name))))
		switch {
		case !c.source.Has(key + ".members"):
			errs = append(errs, c.source.Errorf(key, `has no members; list them like members = ["alice", "bob"], or write members = [] for nobody`))
		case slices.ContainsFunc(group.Members, people.IsGroup):
			errs = append(errs, c.source.Errorf(key+".members", "names a group, and a group holds only people; list its members here"))
		default:
			errs = append(errs, c.source.CheckNames(key+".members", "person", group.Members, c.personNames()))
		}
		c.Groups[strings.ToLower(name)] = group
	}
	c.assignGroups()
	return errors.Join(errs...)
}

func (c *Config) assignGroups() {
	members := c.members()
	for i, p := range c.People {
		c.People[i].Groups = members.Person(p.Name).Groups
	}
}

// members returns every group, also the empty ones, or nil if there is none.
func (c *Config) members() people.Groups {
	if len(c.Groups) == 0 {
		return nil
	}
	members := people.Groups{}
	for name, group := range c.Groups {
		members[name] = group.Members
	}
	return members
}

// listable returns what a list of people may name.
func (c *Config) listable() []string { return append(c.personNames(), c.members().Entries()...) }

// keepMembers takes out of each group those who are no longer listed, or no longer in it in the source.
// It replaces what it changes, as c is a copy that shares its parts with the settings in force.
func (c *Config) keepMembers(source settings.Table) {
	if len(c.Groups) == 0 {
		return
	}
	groups, listed := map[string]Group{}, c.personNames()
	for name, group := range c.Groups {
		written, err := membersIn(source, name)
		if err != nil {
			written = group.Members
		}
		groups[name] = Group{Members: slices.DeleteFunc(slices.Clone(group.Members), func(member string) bool {
			stays := slices.ContainsFunc(written, func(each string) bool { return strings.EqualFold(strings.TrimSpace(each), member) })
			return !stays || !slices.Contains(listed, member)
		})}
	}
	c.Groups = groups
	c.assignGroups()

	instance := *c.Instance
	instance.Context.Groups, instance.Agents = c.members(), nil
	for _, each := range c.Instance.Agents {
		a := *each
		a.Groups = instance.Context.Groups
		instance.Agents = append(instance.Agents, &a)
	}
	c.Instance = &instance
}

// membersIn reads one group's members and nothing else. A group that is absent has none.
func membersIn(source settings.Table, name string) (members []string, err error) {
	var groups, group settings.Table
	if _, err := source.Take("groups", &groups); err != nil {
		return nil, err
	}
	if _, err := groups.Take(name, &group); err != nil {
		return nil, err
	}
	_, err = group.Take("members", &members)
	return members, err
}
