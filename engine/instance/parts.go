package instance

import "countersign/approvals"

// A Composer is a table that defines tools whose calls run other tools as their steps.
type Composer interface {
	// PartsOf returns every tool that a call of the named one can run, at any depth.
	PartsOf(tool string) []approvals.Part
}

// PartsOf returns the tools whose policy holds for the named one too, as it runs them.
func (s *Settings) PartsOf(tool string) (parts []approvals.Part) {
	for _, table := range s.Tables {
		if composer, is := table.(Composer); is {
			parts = append(parts, composer.PartsOf(tool)...)
		}
	}
	return parts
}
