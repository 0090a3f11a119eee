package doctor

import "countersign/store/checkup"

// heartbeat sends no ping, which would tell the monitor that a dead service lives.
func (e *exam) heartbeat() []checkup.Finding { return e.Config.Heartbeat.Checks(e.db) }
