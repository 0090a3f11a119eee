package taskboard

type Stall = stall

var (
	Due        = overdue
	Dependents = dependents
	TakeStalls = Nudges.takeStalls
)
