package approvals_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"countersign/approvals"
	"countersign/channel/people"
	"countersign/store/health"
)

func TestApproverChecksCountThoseWhoGetCards(t *testing.T) {
	on := func(name string, role people.Role, channel string) people.Person {
		return people.Person{Name: name, Role: role, Accounts: map[string]string{channel: name}}
	}
	alice, two := on("alice", people.Approver, "cards"), approvals.Policy{"shell": approvals.ApproveTwo}
	for name, c := range map[string]struct {
		everyone []people.Person
		policy   approvals.Policy
		want     health.Status
	}{
		"nobody":             {nil, nil, health.Fail},
		"a member":           {[]people.Person{on("bob", people.Member, "cards")}, nil, health.Fail},
		"on another channel": {[]people.Person{on("bob", people.Approver, "other")}, nil, health.Fail},
		"one":                {[]people.Person{alice}, nil, health.OK},
		"one of two":         {[]people.Person{alice, on("bob", people.Approver, "other")}, two, health.Fail},
		"two of two":         {[]people.Person{alice, on("bob", people.Approver, "cards")}, two, health.OK},
	} {
		results := approvals.Config{Channels: []string{"cards"}}.ApproverChecks(c.everyone, nil, c.policy)
		assert.Equal(t, c.want, results[len(results)-1].Status, name)
	}
}
