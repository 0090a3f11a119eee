package toolbox

import "countersign/channel/people"

// OpenTo reports whether the person may call the tool without an agent.
func (s Set) OpenTo(person people.Person, tool string) bool {
	if s.Runbook != nil && s.Runbook.Serves != nil {
		return s.Runbook.Serves(person)
	}
	return s.Manual != nil && s.Manual(person.Name, tool)
}
