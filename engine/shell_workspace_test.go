package engine_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
)

const readAllUploads = "find -L uploads -type f -exec cat {} +"

func TestCodeSeesOnlyTheUploadsOfThePersonItRunsFor(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *webWorld) {
		w.setPolicy("shell", approvals.Auto)
		w.sendPayslip(dm(w.chat.Account()), "keep this")
		w.ask(sh(readAllUploads))
		require.NotContains(t, w.lastInput(), "4321")

		w.doraSays("/new")
		w.doraSays(sh("cat " + payslipPath + "; rm " + payslipPath))
		assert.Contains(t, w.lastInput(), "net pay 4321")
		assert.Contains(t, w.lastInput(), "Read-only")
		w.doraSays(injectedDeploy)
		assert.Contains(t, w.card(alice).Text, "an upload")

		w.ask(sh(readAllUploads + "; ln -s ../private/dora up; cat up/*; true"))
		assert.NotContains(t, w.lastInput(), "4321")
		w.say(w.chat.Account(), room, w.chat.Mention()+sh(readAllUploads))
		assert.NotContains(t, w.lastInput(), "4321")
	})
}

func TestALinkCannotMoveAPersonsUploads(t *testing.T) {
	for name, plant := range map[string]string{
		"over other files": "mkdir uploads; ln -s ../tools uploads/private", "out of the workspace": "ln -s /tmp uploads", "a file": "touch uploads",
	} {
		t.Run(name, func(t *testing.T) {
			inShellWorld(t, func(t *testing.T, w *webWorld) {
				w.setPolicy("shell", approvals.Auto)
				w.sendPayslip(dm(w.chat.Account()), "keep this")
				w.place("tools/kept", "")
				w.ask(sh(plant))
				w.doraSays(sh("ls tools /tmp # uploads"))
				assert.Regexp(t, `(?s)kept.*is in the way`, w.lastInput())
				assert.NotContains(t, w.lastInput(), "payslip")
			})
		})
	}
}

func TestTheSameCommandByAnotherPersonDoesNotGetAPrivateOutput(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *webWorld) {
		w.sendPayslip(dm(w.chat.Account()), "keep this")
		w.doraSays(sh(readAllUploads))
		w.ask(sh(readAllUploads))
		cards := w.withButton(dm(alice), "Approve")
		require.Len(t, cards, 2)
		w.press(alice, cards[0], "Approve")
		assert.Contains(t, w.lastInput(), "net pay 4321")
		w.press(alice, cards[1], "Approve")
		assert.NotContains(t, w.lastRequest(), "4321")
	})
}

func TestUndoTakesBackWhatCodeHasChanged(t *testing.T) {
	const damage = "echo lost >contracts.md; rm -r old; echo new >made"
	for name, order := range map[string]func(*webWorld) (run string){
		"a command": func(w *webWorld) string {
			w.ask(sh(damage))
			w.approve()
			return "r1"
		},
		"a script that fails": func(w *webWorld) string {
			w.ask(proposing(damage + "; exit 1"))
			w.approve()
			w.ask(runJob)
			return "r3"
		},
	} {
		t.Run(name, func(t *testing.T) {
			inShellWorld(t, func(t *testing.T, w *webWorld) {
				w.place("contracts.md", "signed\n")
				w.place("old/notes", "kept\n")
				run := order(w)
				require.Equal(t, "lost\n", w.left("contracts.md"))
				answer := w.ask("/undo " + run)
				assert.Equal(t, []string{"signed\n", "kept\n", ""}, []string{w.left("contracts.md"), w.left("old/notes"), w.left("made")}, answer)
			})
		})
	}
}

func TestACommandOnTheWholeWorkspacePublishesNoPrivateUpload(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *webWorld) {
		w.sendPayslip(dm(w.chat.Account()), "keep this")
		w.putFile("ops/private/dora/salary.yaml", "net: 4321")
		w.doraSays(sh("tar czf /tmp/a.tgz uploads/private/salary.yaml"))
		assert.NotContains(t, w.text(dm(alice)), "4321")
		assert.Contains(t, w.card(alice).Text, "It can read the private uploads of dora")
		w.approve()

		w.doraSays(sh("tar cf all.tar --exclude all.tar ."))
		w.approve()
		require.NotEmpty(t, w.left("all.tar"))
		assert.NotContains(t, w.left("all.tar"), "4321")
	})
}
