package shell_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	. "countersign/engine/internal/enginetest"
)

const readAllUploads = "find -L uploads -type f -exec cat {} +"

func TestCodeSeesOnlyTheUploadsOfThePersonItRunsFor(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		w.SetPolicy("shell", approvals.Auto)
		w.SendPayslip(DM(w.Chat.Account()), "keep this")
		w.Ask(sh(readAllUploads))
		require.NotContains(t, w.LastInput(), "4321")

		w.DoraSays("/new")
		w.DoraSays(sh("cat " + PayslipPath + "; rm " + PayslipPath))
		assert.Contains(t, w.LastInput(), "net pay 4321")
		assert.Contains(t, w.LastInput(), "Read-only")
		w.DoraSays(InjectedDeploy)
		assert.Contains(t, w.Card(Alice).Text, "an upload")

		w.Ask(sh(readAllUploads + "; ln -s ../private/dora up; cat up/*; true"))
		assert.NotContains(t, w.LastInput(), "4321")
		w.Say(w.Chat.Account(), Room, w.Chat.Mention()+sh(readAllUploads))
		assert.NotContains(t, w.LastInput(), "4321")
	})
}

func TestALinkCannotMoveAPersonsUploads(t *testing.T) {
	for name, plant := range map[string]string{
		"over other files": "mkdir uploads; ln -s ../tools uploads/private", "out of the workspace": "ln -s /tmp uploads", "a file": "touch uploads",
	} {
		t.Run(name, func(t *testing.T) {
			inShellWorld(t, func(t *testing.T, w *WebWorld) {
				w.SetPolicy("shell", approvals.Auto)
				w.SendPayslip(DM(w.Chat.Account()), "keep this")
				place(w.World, "tools/kept", "")
				w.Ask(sh(plant))
				w.DoraSays(sh("ls tools /tmp # uploads"))
				assert.Regexp(t, `(?s)kept.*is in the way`, w.LastInput())
				assert.NotContains(t, w.LastInput(), "payslip")
			})
		})
	}
}

func TestTheSameCommandByAnotherPersonDoesNotGetAPrivateOutput(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		w.SendPayslip(DM(w.Chat.Account()), "keep this")
		w.DoraSays(sh(readAllUploads))
		w.Ask(sh(readAllUploads))
		cards := w.WithButton(DM(Alice), "Approve")
		require.Len(t, cards, 2)
		w.Press(Alice, cards[0], "Approve")
		assert.Contains(t, w.LastInput(), "net pay 4321")
		w.Press(Alice, cards[1], "Approve")
		assert.NotContains(t, w.LastMessages(), "4321")
	})
}

func TestUndoTakesBackWhatCodeHasChanged(t *testing.T) {
	const damage = "echo lost >contracts.md; rm -r old; echo new >made"
	for name, order := range map[string]func(*WebWorld) (run string){
		"a command": func(w *WebWorld) string {
			w.Ask(sh(damage))
			w.Approve()
			return "r1"
		},
		"a script that fails": func(w *WebWorld) string {
			w.Ask(proposing(damage + "; exit 1"))
			w.Approve()
			w.Ask(runJob)
			return "r3"
		},
	} {
		t.Run(name, func(t *testing.T) {
			inShellWorld(t, func(t *testing.T, w *WebWorld) {
				place(w.World, "contracts.md", "signed\n")
				place(w.World, "old/notes", "kept\n")
				run := order(w)
				require.Equal(t, "lost\n", w.ReadOpsFile("contracts.md"))
				answer := w.Ask("/undo " + run)
				assert.Equal(t, []string{"signed\n", "kept\n", ""}, []string{w.ReadOpsFile("contracts.md"), w.ReadOpsFile("old/notes"), w.ReadOpsFile("made")}, answer)
			})
		})
	}
}

func TestACommandOnTheWholeWorkspacePublishesNoPrivateUpload(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		w.SendPayslip(DM(w.Chat.Account()), "keep this")
		w.PutFile("ops/private/dora/salary.yaml", "net: 4321")
		w.DoraSays(sh("tar czf /tmp/a.tgz uploads/private/salary.yaml"))
		assert.NotContains(t, w.Transcript(DM(Alice)), "4321")
		assert.Contains(t, w.Card(Alice).Text, "It can read the private uploads of dora")
		w.Approve()

		w.DoraSays(sh("tar cf all.tar --exclude all.tar ."))
		w.Approve()
		require.NotEmpty(t, w.ReadOpsFile("all.tar"))
		assert.NotContains(t, w.ReadOpsFile("all.tar"), "4321")
	})
}
