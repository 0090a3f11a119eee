package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/model/modeltest"
)

func TestDelegateInRocketChatApproveInTelegram(t *testing.T) {
	in := start(t)

	room := in.delegateRelease(release)
	assert.Contains(t, room.posts()[0].Text, "Task t1 is with ops: ship the release")
	cards := in.waitForCards()
	for _, card := range cards {
		assert.Equal(t, []string{"Approve", "Reject", "Always allow", "Allow 1 hour", "Allow for task", "Details"}, card.Buttons)
		for _, shown := range []string{"ops", "ship the release", "from carol", "POST", in.target.URL + release.Path, release.Body} {
			assert.Contains(t, card.Text, shown)
		}
	}
	staged := in.proposal("p1")
	require.Equal(t, "pending", staged.State)

	in.crash()
	require.Empty(t, in.target.calls(), "calls before the approval")
	require.Len(t, in.model.Requests(), 2, "model calls before the approval")

	in.bob.telegram().press(in.bob.telegram().waitForCard(), "Approve")
	room.waitForText(saysShipped)
	in.settle()

	assert.Equal(t, []call{release}, in.target.calls())
	for i, c := range in.approverChats() {
		card := c.reread(cards[i])
		assert.Contains(t, card.Text, "Approved and done", c.name)
		assert.Contains(t, card.Text, "bob via telegram", c.name)
		assert.Empty(t, card.Buttons, c.name)
		assert.Len(t, c.posts(), 1+len(c.with("unclean stop")), "%s holds only the card and word of the crash", c.name)
	}
	assert.Equal(t, []string{saysWaiting, saysShipped}, texts(room.posts())[1:])
	assert.Empty(t, room.cards(), "cards in the room")
	assert.Empty(t, append(in.carol.telegram().posts(), in.carol.rocketchat().posts()...), "a member gets no card")
	assert.Len(t, in.tg.Answers(), 1, "answers to the tap")
	assert.Empty(t, in.model.Refusals())

	done := in.proposal("p1")
	assert.Equal(t, "done", done.State)
	assert.Equal(t, staged.Digest, done.Digest)
	assert.Equal(t, "done", in.task("t1").Status)

	created := in.audited("task.created")
	require.NotEmpty(t, created)
	assert.Equal(t, []string{"t1", "person:carol", "rocketchat"}, []string{created[0].Subject, created[0].Actor, created[0].Channel})
	approved := in.audited("proposal.approved")
	require.Len(t, approved, 1)
	assert.Equal(t, []string{"p1", "person:bob", "telegram"}, []string{approved[0].Subject, approved[0].Actor, approved[0].Channel})
	for _, action := range []string{"proposal.staged", "proposal.running", "proposal.done"} {
		assert.Len(t, in.audited(action), 1, action)
	}
	assert.Contains(t, in.cli("audit", "verify"), "The audit is intact")

	assert.ElementsMatch(t, []receipt{
		{
			ID: "r1", Task: "t1", Root: "r1", State: "done", ModelCalls: 2, ToolCalls: 1,
			PromptTokens: 2 * modeltest.PromptTokens, CompletionTokens: 2 * modeltest.CompletionTokens, CostNano: 2 * modeltest.CostNano,
		},
		{
			ID: "r2", Task: "t1", Parent: "r1", Root: "r1", State: "done", ModelCalls: 1,
			PromptTokens: modeltest.PromptTokens, CompletionTokens: modeltest.CompletionTokens, CostNano: modeltest.CostNano,
		},
	}, cliJSON[[]receipt](in, "runs", "list"))
}
