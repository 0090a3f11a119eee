package doctor

import "countersign/store/checkup"

func (e *exam) heartbeat() []checkup.Finding { return nil }
