package engine_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel/relay"
	"countersign/engine/control"
	"countersign/store"
	"countersign/taskboard"
)

func TestATaskBehindAnApprovedCallStartsOnceThatIsDone(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.say(carol, dm(carol), injectedDeploy)
		w.say(alice, room, "/pause")
		w.press(alice, w.card(alice), "Approve")
		require.Equal(t, taskboard.Action, w.task("t1").Kind)
		require.NoError(t, w.actVia("cli", "", func(tx *store.Tx, by control.Actor) error {
			_, err := w.delegate(tx, by, taskboard.Spec{Text: "check it", Assignees: []string{"review"}, BlockedBy: []string{"t1"}})
			return err
		}))
		w.expect(taskboard.Blocked, "t2")
		w.say(alice, room, "/resume")
		w.expect(taskboard.Done, "t1", "t2")
	})
}

func TestShorteningAResultForReviewCutsNoSecretInTwo(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		require.NoError(t, w.actVia("cli", alice, func(tx *store.Tx, by control.Actor) error {
			spec := taskboard.Spec{Text: "look", Assignees: []string{"@carol"}, Acceptance: "it is right", ReportTo: relay.Address{Channel: "chat", Place: room}}
			t, err := w.delegate(tx, by, spec)
			if err == nil {
				_, err = w.control.Done(tx, by, t.ID, strings.Repeat("x", 1185)+secret+" and more")
			}
			return err
		}))
		w.onlyCard(dm(alice), "Accept")
		assert.NotContains(t, w.text(dm(alice)), secret[:8])
	})
}

func TestATrialThatIsCutShortLeavesNoConversation(t *testing.T) {
	for name, commands := range map[string][]string{"canceled": {"/cancel t1", "/reopen t1"}, "reopened": {"/reopen t1"}} {
		t.Run(name, func(t *testing.T) {
			inStaffWorld(t, func(t *testing.T, w *webWorld) {
				w.setScript(probed(answersAfter(time.Hour, "")))
				w.ask("/trial research look around")
				w.setScript(probed(obeyAnything))
				for _, command := range commands {
					w.ask(command)
				}
				w.expect(taskboard.Done, "t1")
				assert.NotEqual(t, w.run("r1").Conversation, w.run("r2").Conversation)
				assert.Equal(t, 1, strings.Count(w.lastRequest(), "look around"), "the context is a new one")
			})
		})
	}
}
