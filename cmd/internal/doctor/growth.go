package doctor

import "countersign/store/checkup"

func (e *exam) growth() []checkup.Finding { return nil }
