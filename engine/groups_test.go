package engine_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/channel/people"
	"countersign/engine/agent"
	"countersign/engine/instance"
	. "countersign/engine/internal/enginetest"
	"countersign/taskboard"
)

// Dave and Erin are members.
const (
	dave = "dave"
	erin = "erin"
)

// inTeam runs a test in which the members Carol and Dave are the group db, and the rule covers deploy.
func inTeam(t *testing.T, rule approvals.Condition, test func(*testing.T, *World)) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.AddPerson(dave, dave)
		w.AddPerson(erin, erin)
		w.SetGroups(people.Groups{"db": {Carol, dave}})
		setDeployRule(w, rule)
		test(t, w)
	})
}

func setDeployRule(w *World, rule approvals.Condition) {
	rule.Tool = "deploy"
	w.ChangeSettings(func(s *instance.Settings) { s.Rules = []approvals.Condition{rule} })
}

var byDB = approvals.Condition{Approvers: []string{"group:db"}}

// mayApprove returns those who have a card with the button Approve.
func mayApprove(w *World) (names []string) {
	for _, name := range []string{Alice, Bob, Carol, dave, erin} {
		if len(w.WithButton(DM(name), "Approve")) > 0 {
			names = append(names, name)
		}
	}
	return names
}

func TestAGroupDecidesItsCalls(t *testing.T) {
	inTeam(t, byDB, func(t *testing.T, w *World) {
		w.Say(erin, DM(erin), deployProd)
		require.Equal(t, []string{Carol, dave}, mayApprove(w))
		card := w.Card(Carol)
		assert.Equal(t, []string{"Approve", "Reject", "Details"}, card.Buttons)
		assert.Contains(t, w.Details(Carol), "Digest")
		assert.Contains(t, w.Say(Carol, DM(Carol), "/pending"), "approve "+codeOn(card))
		assert.Contains(t, w.Say(Carol, Room, "/pending"), "p1 · (private)")
		assert.Contains(t, w.Say(dave, DM(dave), "/approve "+codeOn(card)), "not the code of one of your cards")
		assert.Contains(t, w.Say(erin, DM(erin), "/approve "+codeOn(card)), "nly an approver can")
		assert.Contains(t, w.Say(Carol, DM(Carol), "/always "+codeOn(card)), "not offered")
		for _, name := range []string{Alice, erin, ""} {
			assert.ErrorContains(t, w.DecideVia("cli", name, "p1", approvals.Yes), "only group:db can decide")
		}
		w.Wait(19 * time.Hour)
		assert.Contains(t, w.Transcript(DM(dave)), "will expire soon")
		assert.Empty(t, w.Transcript(DM(Alice)))
		assert.Empty(t, w.Deploys())

		assert.Contains(t, w.Say(Carol, DM(Carol), "/approve "+codeOn(card)), "Approved p1")
		assert.Len(t, w.Deploys(), 1)
		assert.Equal(t, "person:carol", w.Audited("proposal.approved")[0].Name)
		assert.Zero(t, w.CountRows("grants"))
	})
}

func TestAMemberWhomARuleNamesGainsNothingElse(t *testing.T) {
	inTeam(t, byDB, func(t *testing.T, w *World) {
		w.SetPolicy("echo", approvals.Approve)
		w.Say(erin, DM(erin), `/delegate ops call echo {"text": "my salary"}`)
		require.Equal(t, []string{Alice, Bob}, mayApprove(w))
		for _, verdict := range []approvals.Verdict{approvals.Yes, approvals.No, approvals.Always} {
			assert.ErrorContains(t, w.DecideVia("cli", Carol, "p1", verdict), "only an approver can decide")
		}
		for command, refusal := range map[string]string{
			"/pause": "approver", "/pause ops": "approver", "/resume": "approver", "/oncall group:db": "approver", "/revoke g1": "approver",
			"/dismiss p1": "approver", "/cancel t1": "approver", "/comment t1 hurry": "approver", "/task t1": "only they and approvers",
			"/details p1": "no card", "/approve " + codeOn(w.Card(Alice)): "not the code",
			"/pending": "(private)", "/tasks": "(private)",
		} {
			answer := w.Say(Carol, DM(Carol), command)
			assert.Contains(t, answer, refusal, command)
			assert.NotContains(t, answer, "salary", command)
		}
		assert.Empty(t, w.Audited("agent.paused"))
		assert.Equal(t, approvals.Pending, w.Proposal("p1").State)
	})
}

func TestHelpListsWhatThePersonMayDo(t *testing.T) {
	inTeam(t, byDB, func(t *testing.T, w *World) {
		for name, want := range map[string][]string{
			Alice: {"delegate", "approve", "reject", "details", "always", "revoke", "dismiss", "pause", "resume", "oncall"},
			Carol: {"delegate", "approve", "reject", "details", "pause", "resume"},
			erin:  {"delegate", "pause", "resume"},
		} {
			help := w.Say(name, DM(name), "/help")
			var listed []string
			for _, command := range strings.Fields("delegate approve reject details always revoke dismiss pause resume oncall") {
				if strings.Contains(help, "\n"+command+" ") || strings.Contains(help, "/"+command+" ") {
					listed = append(listed, command)
				}
			}
			assert.Equal(t, want, listed, help)
		}
	})
}

func TestCardsAndVotesFollowAGroupsMembers(t *testing.T) {
	inTeam(t, approvals.Condition{Approvers: byDB.Approvers, Rule: approvals.ApproveTwo}, func(t *testing.T, w *World) {
		w.Say(Alice, DM(Alice), deployProd)
		card := w.Card(Carol)
		w.Press(Carol, card, "Approve")

		w.SetGroups(people.Groups{"db": {dave, erin}})
		assert.Equal(t, []string{dave, erin}, mayApprove(w))
		assert.Contains(t, w.Reread(Carol, card).Text, "no longer valid")
		assert.Contains(t, w.Card(dave).Text, "Approvals: 0 of 2")
		w.Say(Carol, DM(Carol), "/approve "+codeOn(card))
		assert.NotContains(t, w.Say(Carol, DM(Carol), "/details p1"), "Digest")
		assert.Empty(t, w.Proposal("p1").Votes)

		w.Say(Alice, DM(Alice), "/pause")
		w.Press(dave, w.Card(dave), "Approve")
		w.Press(erin, w.Card(erin), "Approve")
		ended := strings.Join(w.SetGroups(people.Groups{"db": {dave}}), "\n")
		assert.Contains(t, ended, "asked for again: p1")
		assert.Contains(t, ended, "it needs two, and only dave has an account")
		w.Say(Alice, DM(Alice), "/resume")
		assert.Empty(t, w.Deploys())

		w.SetGroups(people.Groups{"db": {Carol, dave}})
		w.Press(Carol, w.Card(Carol), "Approve")
		assert.Len(t, w.Deploys(), 1)
	})
}

func TestAnApprovalDoesNotOutliveTheRuleThatNamedItsGroup(t *testing.T) {
	inTeam(t, byDB, func(t *testing.T, w *World) {
		w.Say(erin, DM(erin), deployProd)
		w.Say(Alice, DM(Alice), "/pause")
		w.Press(Carol, w.Card(Carol), "Approve")
		setDeployRule(w, approvals.Condition{Rule: approvals.Approve})
		w.Say(Alice, DM(Alice), "/resume")
		assert.Empty(t, w.Deploys())
		assert.Contains(t, w.Proposal("p1").Outcome, "only an approver may approve it now")
	})
}

func TestAGroupOnCallGetsItsOwnCardsFirst(t *testing.T) {
	inTeam(t, approvals.Condition{Approvers: []string{"group:db", Alice}}, func(t *testing.T, w *World) {
		assert.Contains(t, w.Say(Alice, DM(Alice), "/oncall group:bd"), "group:db")
		assert.Contains(t, w.Say(Alice, DM(Alice), "/oncall group:DB"), "On call: group:db")
		w.Say(erin, DM(erin), deployProd)
		assert.Equal(t, []string{Carol, dave}, mayApprove(w))
		w.Wait(16 * time.Minute)
		assert.Equal(t, []string{Alice, Carol, dave}, mayApprove(w))
		w.Press(dave, w.Card(dave), "Reject")

		w.SetPolicy("echo", approvals.Approve)
		w.Say(erin, DM(erin), `call echo {"text": "hi"}`)
		assert.Equal(t, []string{Alice, Bob}, mayApprove(w), "being on call gives no right to other cards")
	})
}

func TestAnAgentServesAGroupsCurrentMembers(t *testing.T) {
	inTeam(t, approvals.Condition{Rule: approvals.Approve}, func(t *testing.T, w *World) {
		w.ConfigureOps(func(a *agent.Agent) { a.People = []string{"group:db"} })
		assert.NotContains(t, w.Say(erin, DM(erin), "/delegate ops hello"), "told")
		w.Say(Carol, DM(Carol), deployProd)
		w.SetGroups(people.Groups{"db": {erin}})
		w.Press(Alice, w.Card(Alice), "Approve")
		assert.Empty(t, w.Deploys())
		assert.Contains(t, w.Say(erin, DM(erin), "hello"), "told:")
	})
}

func TestAnyMemberDoesAGroupsTask(t *testing.T) {
	inTeam(t, byDB, func(t *testing.T, w *World) {
		assert.Contains(t, w.Say(Alice, DM(Alice), "/delegate group:bd check the backup"), "is no group")
		w.Say(Alice, DM(Alice), "/delegate group:db check the backup")
		card := w.OnlyCard(DM(Carol), "Done")
		assert.Contains(t, w.Say(erin, DM(erin), "/done t1"), "approver")
		assert.Contains(t, w.Say(dave, DM(dave), "/cancel t1"), "approver")

		w.SetGroups(people.Groups{"db": {dave, erin}})
		assert.Empty(t, w.Reread(Carol, card).Buttons)
		assert.Contains(t, w.Say(Carol, DM(Carol), "/done t1"), "approver")
		w.Wait(25 * time.Hour)
		assert.Contains(t, w.Transcript(DM(dave)), "Reminder")
		w.Press(erin, w.OnlyCard(DM(erin), "Done"), "Done")
		w.ExpectStatus(taskboard.Done, "t1")
		assert.Empty(t, w.WithButton(DM(dave), "Done"))
		assert.Contains(t, w.Transcript(DM(Alice)), "Done by erin")
	})
}

func TestATaskForAnEmptyGroupGoesToTheApprovers(t *testing.T) {
	inTeam(t, byDB, func(t *testing.T, w *World) {
		w.SetGroups(people.Groups{"db": {}})
		w.Say(erin, Room, "/delegate @group:db check the backup")
		assert.Contains(t, w.OnlyCard(DM(Alice), "Done").Text, "Task for group:db")
	})
}

func TestAnAgentWritesToAGroup(t *testing.T) {
	inTeam(t, byDB, func(t *testing.T, w *World) {
		w.SetGroups(people.Groups{"db": {Carol, dave}, "none": {}})
		w.SetPolicy("send_message", approvals.Auto)
		for to, want := range map[string]string{"group:db": "Queued", "@group:DB": "Queued", "group:bd": "no group", "group:none": "nobody in group:none"} {
			assert.Contains(t, w.Say(erin, DM(erin), OrderFor("send_message", "to", to, "text", "disk is full")), want, to)
		}
		for name, want := range map[string]int{Carol: 2, dave: 2, Alice: 0} {
			assert.Equal(t, want, strings.Count(w.Transcript(DM(name)), "disk is full"), name)
		}
	})
}
