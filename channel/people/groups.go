package people

import (
	"maps"
	"slices"
	"strings"

	"countersign/store/refusal"
)

// GroupPrefix starts a group's name in a list of people.
const GroupPrefix = "group:"

// In reports whether a list names the person, or one of their groups. An empty list names nobody.
func (p Person) In(list []string) bool {
	return slices.ContainsFunc(list, func(entry string) bool {
		if group, isGroup := strings.CutPrefix(entry, GroupPrefix); isGroup {
			return slices.Contains(p.Groups, group)
		}
		return entry != "" && entry == p.Name
	})
}

// CheckGroupName refuses a lower-case name that could not be told apart in a list or a command.
func CheckGroupName(name string) error {
	if !validName.MatchString(name) {
		return refusal.Errorf("%q cannot be a group's name; use up to 32 letters, digits, dots, - and _", name)
	}
	return nil
}

// IsGroup reports whether an entry in a list of people names a group, in any letter case.
func IsGroup(entry string) bool {
	return strings.HasPrefix(strings.ToLower(strings.TrimSpace(entry)), GroupPrefix)
}

// Groups holds the members of each group, by its name.
type Groups map[string][]string

// GroupsOf returns the groups that have members among those people.
func GroupsOf(everyone []Person) Groups {
	groups := Groups{}
	for _, p := range everyone {
		for _, name := range p.Groups {
			groups[name] = append(groups[name], p.Name)
		}
	}
	return groups
}

// Entries returns each group as a list of people names it, in order.
func (g Groups) Entries() (entries []string) {
	for _, name := range slices.Sorted(maps.Keys(g)) {
		entries = append(entries, GroupPrefix+name)
	}
	return entries
}

// Person returns a person with only their name and their groups, which is enough for [Person.In].
func (g Groups) Person(name string) Person {
	p := Person{Name: name}
	for group, members := range g {
		if slices.Contains(members, name) {
			p.Groups = append(p.Groups, group)
		}
	}
	slices.Sort(p.Groups)
	return p
}
