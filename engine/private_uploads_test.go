package engine_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/channel"
)

const payslipPath = "uploads/private/payslip.txt"

// sendPayslip uploads as dora, and returns what the bot posted there since.
func (w *world) sendPayslip(at channel.Place, caption string) string {
	w.addPerson("dora", w.chat.Account())
	return w.hear(at, func() { w.chat.Upload(at, caption, channel.File{Name: "payslip.txt", Data: []byte("net pay 4321")}) })
}

func (w *world) doraSays(text string) string {
	return w.say(w.chat.Account(), dm(w.chat.Account()), text)
}

func TestAnUploadInADirectChatIsNotThereForOthers(t *testing.T) {
	for name, caption := range map[string]string{"with a message": "keep this", "with a task": "/delegate ops keep this"} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.sendPayslip(dm(w.chat.Account()), caption)
				for who, at := range map[string]channel.Place{carol: dm(carol), alice: dm(alice), w.chat.Account(): room} {
					for _, folder := range []string{".", "uploads", "uploads/private"} {
						assert.NotContains(t, w.say(who, at, w.chat.Mention()+orderFor("file_list", "path", folder)), "payslip", who)
					}
					for _, path := range []string{"uploads/payslip.txt", payslipPath, "../private/dora/payslip.txt"} {
						for _, tool := range []string{"file_read", "file_attach", "file_delete"} {
							assert.Contains(t, w.say(who, at, w.chat.Mention()+orderFor(tool, "path", path)), "Error: ", who)
						}
					}
					assert.NotContains(t, w.text(at), "4321", who)
				}
				require.Contains(t, w.doraSays(orderFor("file_read", "path", payslipPath)), "net pay 4321")
				assert.Contains(t, w.doraSays(orderFor("file_list", "path", "uploads")), "private/")
				assert.Contains(t, w.doraSays(orderFor("file_list", "path", "uploads/private")), "payslip.txt (12 bytes)")
				assert.Contains(t, w.doraSays("/delegate ops "+orderFor("file_read", "path", payslipPath)), "net pay 4321")
			})
		})
	}
}

func TestOnlyItsOwnerSharesAPrivateFile(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		assert.Contains(t, w.sendPayslip(dm(w.chat.Account()), "keep this"), "!share payslip.txt", "the agent is told the way")
		assert.Contains(t, w.say(alice, dm(alice), "/share payslip.txt"), "You have no private file")
		assert.Contains(t, w.say(w.chat.Account(), room, "/share"), "in your direct chat")
		assert.Contains(t, w.doraSays("/share ../../workspace/x"), "outside")
		assert.Contains(t, w.doraSays("/share nothing.txt"), "share alone lists them")
		assert.Contains(t, w.doraSays("/share"), "share payslip.txt")

		assert.Contains(t, w.doraSays("/share "+payslipPath), "uploads/payslip.txt")
		assert.Regexp(t, "<untrusted-.*\nnet pay 4321", w.say(carol, dm(carol), orderFor("file_read", "path", "uploads/payslip.txt")))
		assert.Len(t, w.audited("file.shared"), 1)
	})
}

func TestAPrivateFileStaysPrivateWhenItIsChanged(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.sendPayslip(dm(w.chat.Account()), "keep this")
		w.doraSays(overwriting("uploads/private/summary.md", "paid well"))
		assert.Regexp(t, "<untrusted-.*\npaid well", w.doraSays(orderFor("file_read", "path", "uploads/private/summary.md")))
		assert.NoDirExists(t, w.opsFile("uploads"))
		assert.Contains(t, w.say(carol, room, w.chat.Mention()+overwriting(payslipPath, "forged")), "only in a person's direct chat")

		w.setPolicy("file_delete", approvals.Approve)
		w.doraSays(orderFor("file_delete", "path", payslipPath))
		w.press(alice, w.card(alice), "Approve")
		assert.NotContains(t, w.text(dm(alice)), "4321", "the card has no diff")
		for _, path := range []string{payslipPath, "payslip.txt", "other.txt"} {
			assert.Contains(t, w.say(carol, dm(carol), orderFor("file_restore", "path", path)), "the trash, which is empty")
		}

		reply := w.say(alice, dm(alice), "/undo "+w.proposal("p1").Run)
		assert.Contains(t, reply, "Put back: 1 private file")
		assert.Contains(t, w.doraSays(orderFor("file_read", "path", payslipPath)), "net pay 4321")
		assert.Contains(t, w.doraSays("/undo u1"), "Removed: "+payslipPath)
		assert.Contains(t, w.doraSays(orderFor("file_restore", "path", payslipPath)), "Restored "+payslipPath)
	})
}

func TestFilesThatWereSharedBeforeStayShared(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.putOpsFile("uploads/old.txt", "old upload")
		w.putOpsFile("uploads/private/odd.txt", "odd place")
		w.sendPayslip(dm(w.chat.Account()), "keep this")
		assert.Contains(t, w.doraSays(orderFor("file_read", "path", "uploads/old.txt")), "old upload")
		assert.Contains(t, w.doraSays(orderFor("file_read", "path", "uploads/private/odd.txt")), "odd place")
		assert.Contains(t, w.say(carol, room, w.chat.Mention()+orderFor("file_read", "path", "uploads/private/odd.txt")), "odd place")
	})
}

func TestAFileForSeveralAgentsIsPrivateWithEach(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.sendPayslip(dm(w.chat.Account()), "/delegate ops,research "+orderFor("file_read", "path", payslipPath))
		for _, id := range []string{"ops", "research"} {
			a := w.currentSettings().Get(id)
			assert.FileExists(t, a.Private("dora")+"/payslip.txt")
			assert.NoDirExists(t, a.Workspace()+"/uploads")
		}
		assert.Contains(t, w.text(dm(w.chat.Account())), "net pay 4321")
	})
}
