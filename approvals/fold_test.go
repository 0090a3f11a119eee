package approvals

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAnotherSpellingOfAPathGetsOnlyTheStricterRule(t *testing.T) {
	layer := Layer{Conditions: []Condition{
		{Tool: "file_*", Path: []string{"locked/**", "caf\u00e9.md"}, Rule: Deny},
		{Tool: "file_*", Path: []string{"open/**"}, Rule: Auto},
		{Tool: "file_*", Path: []string{"*.conf"}, Approvers: []string{"bob"}},
	}}
	judge := func(path string) Result {
		r := Result{Rule: Approve}
		r.apply(Query{Tool: "file_write", Facts: Facts{Path: path}}, layer, "the policy")
		return r
	}
	for path, want := range map[string]Rule{"locked/a": Deny, "LOCKED/a": Deny, "CAFE\u0301.md": Deny, "open/a": Auto, "Open/a": Approve} {
		assert.Equal(t, want, judge(path).Rule, path)
	}
	assert.Equal(t, []string{"bob"}, judge("app.CONF").Approvers)
}
