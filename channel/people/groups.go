package people

import (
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
		return entry == p.Name
	})
}

// CheckGroupName refuses a lower-case name that could not be told apart in a list or a command.
func CheckGroupName(name string) error {
	if !validName.MatchString(name) {
		return refusal.Errorf("%q cannot be a group's name; use up to 32 letters, digits, dots, - and _", name)
	}
	return nil
}
