package approvals

import "slices"

// Compare orders rules from the loosest to the strictest.
func (r Rule) Compare(other Rule) int {
	order := []Rule{Auto, Approve, ApproveTwo, Deny}
	return slices.Index(order, r) - slices.Index(order, other)
}
