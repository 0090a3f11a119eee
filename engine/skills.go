package engine

import "countersign/approvals"

func (c *gatedCall) applySkills(ruling approvals.Ruling) (approvals.Ruling, error) {
	return ruling, nil
}
