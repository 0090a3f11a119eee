package toolbox

import (
	"slices"

	"countersign/channel/people"
)

// OpenTo reports whether the person may call the tool without an agent. It asks [Set.Manual] for their name, and for each of their groups.
func (s Set) OpenTo(person people.Person, tool string) bool {
	if s.Manual == nil {
		return false
	}
	return s.Manual(person.Name, tool) || slices.ContainsFunc(person.Groups, func(group string) bool { return s.Manual(people.GroupPrefix+group, tool) })
}
