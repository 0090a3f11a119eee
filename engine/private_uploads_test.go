package engine_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/channel"
	. "countersign/engine/internal/enginetest"
)

func TestAnUploadInADirectChatIsNotThereForOthers(t *testing.T) {
	for name, caption := range map[string]string{"with a message": "keep this", "with a task": "/delegate ops keep this"} {
		t.Run(name, func(t *testing.T) {
			InWorld(t, modules, func(t *testing.T, w *World) {
				w.SendPayslip(DM(w.Chat.Account()), caption)
				for who, at := range map[string]channel.Place{Carol: DM(Carol), Alice: DM(Alice), w.Chat.Account(): Room} {
					for _, folder := range []string{".", "uploads", "uploads/private"} {
						assert.NotContains(t, w.Say(who, at, w.Chat.Mention()+OrderFor("file_list", "path", folder)), "payslip", who)
					}
					for _, path := range []string{"uploads/payslip.txt", PayslipPath, "../private/dora/payslip.txt"} {
						for _, tool := range []string{"file_read", "file_attach", "file_delete"} {
							assert.Contains(t, w.Say(who, at, w.Chat.Mention()+OrderFor(tool, "path", path)), "Error: ", who)
						}
					}
					assert.NotContains(t, w.Transcript(at), "4321", who)
				}
				require.Contains(t, w.DoraSays(OrderFor("file_read", "path", PayslipPath)), "net pay 4321")
				assert.Contains(t, w.DoraSays(OrderFor("file_list", "path", "uploads")), "private/")
				assert.Contains(t, w.DoraSays(OrderFor("file_list", "path", "uploads/private")), "payslip.txt (12 bytes)")
				assert.Contains(t, w.DoraSays("/delegate ops "+OrderFor("file_read", "path", PayslipPath)), "net pay 4321")
			})
		})
	}
}

func TestOnlyItsOwnerSharesAPrivateFile(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		assert.Contains(t, w.SendPayslip(DM(w.Chat.Account()), "keep this"), "!share payslip.txt", "the agent is told the way")
		assert.Contains(t, w.Say(Alice, DM(Alice), "/share payslip.txt"), "You have no private file")
		assert.Contains(t, w.Say(w.Chat.Account(), Room, "/share"), "in your direct chat")
		assert.Contains(t, w.DoraSays("/share ../../workspace/x"), "outside")
		assert.Contains(t, w.DoraSays("/share nothing.txt"), "share alone lists them")
		assert.Contains(t, w.DoraSays("/share"), "share payslip.txt")

		assert.Contains(t, w.DoraSays("/share "+PayslipPath), "uploads/payslip.txt")
		assert.Regexp(t, "<untrusted-.*\nnet pay 4321", w.Say(Carol, DM(Carol), OrderFor("file_read", "path", "uploads/payslip.txt")))
		assert.Len(t, w.Audited("file.shared"), 1)
	})
}

func TestAPrivateFileStaysPrivateWhenItIsChanged(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.SendPayslip(DM(w.Chat.Account()), "keep this")
		w.DoraSays(overwriting("uploads/private/summary.md", "paid well"))
		assert.Regexp(t, "<untrusted-.*\npaid well", w.DoraSays(OrderFor("file_read", "path", "uploads/private/summary.md")))
		assert.NoDirExists(t, w.OpsPath("uploads"))
		assert.Contains(t, w.Say(Carol, Room, w.Chat.Mention()+overwriting(PayslipPath, "forged")), "only in a person's direct chat")

		w.SetPolicy("file_delete", approvals.Approve)
		w.DoraSays(OrderFor("file_delete", "path", PayslipPath))
		w.Press(Alice, w.Card(Alice), "Approve")
		assert.NotContains(t, w.Transcript(DM(Alice)), "4321", "the card has no diff")
		for _, path := range []string{PayslipPath, "payslip.txt", "other.txt"} {
			assert.Contains(t, w.Say(Carol, DM(Carol), OrderFor("file_restore", "path", path)), "the trash, which is empty")
		}

		reply := w.Say(Alice, DM(Alice), "/undo "+w.Proposal("p1").Run)
		assert.Contains(t, reply, "Put back: 1 private file")
		assert.Contains(t, w.DoraSays(OrderFor("file_read", "path", PayslipPath)), "net pay 4321")
		assert.Contains(t, w.DoraSays("/undo u1"), "Removed: "+PayslipPath)
		assert.Contains(t, w.DoraSays(OrderFor("file_restore", "path", PayslipPath)), "Restored "+PayslipPath)
	})
}

func TestFilesThatWereSharedBeforeStayShared(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.PutOpsFile("uploads/old.txt", "old upload")
		w.PutOpsFile("uploads/private/odd.txt", "odd place")
		w.SendPayslip(DM(w.Chat.Account()), "keep this")
		assert.Contains(t, w.DoraSays(OrderFor("file_read", "path", "uploads/old.txt")), "old upload")
		assert.Contains(t, w.DoraSays(OrderFor("file_read", "path", "uploads/private/odd.txt")), "odd place")
		assert.Contains(t, w.Say(Carol, Room, w.Chat.Mention()+OrderFor("file_read", "path", "uploads/private/odd.txt")), "odd place")
	})
}

func TestAFileForSeveralAgentsIsPrivateWithEach(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.SendPayslip(DM(w.Chat.Account()), "/delegate ops,research "+OrderFor("file_read", "path", PayslipPath))
		for _, id := range []string{"ops", "research"} {
			a := w.Settings().Get(id)
			assert.FileExists(t, a.Private("dora")+"/payslip.txt")
			assert.NoDirExists(t, a.Workspace()+"/uploads")
		}
		assert.Contains(t, w.Transcript(DM(w.Chat.Account())), "net pay 4321")
	})
}
