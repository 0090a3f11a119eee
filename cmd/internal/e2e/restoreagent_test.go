package e2e

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	"countersign/engine/model/modeltest"
)

func TestAnAgentsIdentityPrivateFilesAndVersionsComeBack(t *testing.T) {
	const contracts = "agents/ops/workspace/contracts.md"
	in := newInstance(t, withConfig("policy", set("file_write", "auto")))
	in.writeFile(contracts, "the old terms")
	require.NoError(t, os.Chmod(in.path(contracts), 0o664))
	in.start()
	in.cli("memory", "set", "ops", "colour", "The door is green.")
	in.model.Respond(modeltest.Sequence(
		modeltest.CallTool("file_write", map[string]string{"path": "contracts.md", "content": "new terms"}), modeltest.Say("Written.")))
	in.finishTask("ops", "rewrite the contracts")
	in.model.Respond(echo)
	in.messenger("telegram").Upload(in.alice.tg.Place(), "keep this", channel.File{Name: "payslip.txt", Data: []byte("4,200")})
	in.alice.telegram().waitForText("Re:")
	in.stop()
	identity := in.readFile("agents/ops/.id")

	in.moveByBackup()
	in.cli("resume")
	in.start()
	assert.Equal(t, identity, in.readFile("agents/ops/.id"))
	assert.Contains(t, in.cli("memory", "list"), "The door is green.")
	assert.Equal(t, "4,200", in.readFile("agents/ops/private/alice/payslip.txt"))
	assert.Equal(t, "new terms", in.readFile(contracts))
	in.cli("runs", "undo", "r1")
	assert.Equal(t, "the old terms", in.readFile(contracts))
}
