package engine_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
)

const payslipPath = "uploads/private/payslip.txt"

// sendPayslip uploads as dora, and returns what the bot posted there since.
func (w *world) sendPayslip(at channel.Place, caption string) string {
	w.addPerson("dora", w.chat.Account())
	return w.hear(at, func() { w.chat.Upload(at, caption, channel.File{Name: "payslip.txt", Data: []byte("net pay 4321")}) })
}

func (w *world) doraSays(text string) string { return w.say(w.chat.Account(), dm(w.chat.Account()), text) }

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
					assert.NotContains(t, fmt.Sprintf("%s", w.text(at)), "4321", who)
				}
				require.Contains(t, w.doraSays(orderFor("file_read", "path", payslipPath)), "net pay 4321")
				assert.Contains(t, w.doraSays(orderFor("file_list", "path", "uploads")), "private/")
				assert.Contains(t, w.doraSays(orderFor("file_list", "path", "uploads/private")), "payslip.txt (12 bytes)")
				assert.Contains(t, w.doraSays("/delegate ops "+orderFor("file_read", "path", payslipPath)), "net pay 4321")
			})
		})
	}
}
