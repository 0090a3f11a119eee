package doctor

import "countersign/store/checkup"

func (e *exam) backups() []checkup.Finding { return nil }
