package engine_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel/relay"
	"countersign/engine/control"
	. "countersign/engine/internal/enginetest"
	"countersign/store"
	"countersign/taskboard"
)

func TestATaskBehindAnApprovedCallStartsOnceThatIsDone(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), InjectedDeploy)
		w.Say(Alice, Room, "/pause")
		w.Press(Alice, w.Card(Alice), "Approve")
		require.Equal(t, taskboard.Action, w.Task("t1").Kind)
		require.NoError(t, w.ActVia("cli", "", func(tx *store.Tx, by control.Actor) error {
			_, err := w.Delegate(tx, by, taskboard.Spec{Text: "check it", Assignees: []string{"review"}, BlockedBy: []string{"t1"}})
			return err
		}))
		w.ExpectStatus(taskboard.Blocked, "t2")
		w.Say(Alice, Room, "/resume")
		w.ExpectStatus(taskboard.Done, "t1", "t2")
	})
}

func TestShorteningAResultForReviewCutsNoSecretInTwo(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		require.NoError(t, w.ActVia("cli", Alice, func(tx *store.Tx, by control.Actor) error {
			spec := taskboard.Spec{Text: "look", Assignees: []string{"@carol"}, Acceptance: "it is right", ReportTo: relay.Address{Channel: "chat", Place: Room}}
			t, err := w.Delegate(tx, by, spec)
			if err == nil {
				_, err = w.Control.Done(tx, by, t.ID, strings.Repeat("x", 1185)+Secret+" and more")
			}
			return err
		}))
		w.OnlyCard(DM(Alice), "Accept")
		assert.NotContains(t, w.Transcript(DM(Alice)), Secret[:8])
	})
}

func TestATrialThatIsCutShortLeavesNoConversation(t *testing.T) {
	for name, commands := range map[string][]string{"canceled": {"/cancel t1", "/reopen t1"}, "reopened": {"/reopen t1"}} {
		t.Run(name, func(t *testing.T) {
			InFolderWorld(t, modules, func(t *testing.T, w *WebWorld) {
				w.SetScript(PassingProbe(AnswersAfter(time.Hour, "")))
				w.Ask("/trial research look around")
				w.SetScript(PassingProbe(ObeyAnything))
				for _, command := range commands {
					w.Ask(command)
				}
				w.ExpectStatus(taskboard.Done, "t1")
				assert.NotEqual(t, w.RunReport("r1").Conversation, w.RunReport("r2").Conversation)
				assert.Equal(t, 1, strings.Count(w.LastMessages(), "look around"), "the context is a new one")
			})
		})
	}
}
