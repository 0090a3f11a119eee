package e2e

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAReportHasNoCredentialAndNoConversation(t *testing.T) {
	in := start(t)
	in.delegateRelease(release)
	in.waitForCards()
	assert.Equal(t, 401, in.stranger().get("/system/doctor/report").status)
	visitor := in.visitor()
	assert.Contains(t, visitor.doctor(), `/system/doctor/report">Write a report`)
	file := in.path("report.txt")
	in.cli("report", file)
	assert.Contains(t, in.cliError("report", file), "name a new file")
	info, err := os.Stat(file)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
	for _, text := range []string{in.readFile("report.txt"), visitor.get("/system/doctor/report").body} {
		for _, want := range []string{"countersign dev, go", "ok database:size", "1 approvals pending", "channel telegram: ", `default_agent = "ops"`, "service.started"} {
			assert.Contains(t, text, want)
		}
		in.assertNoCredential("the report", text)
		assert.NotContains(t, text, "ship the release")
		assert.NotContains(t, text, release.Body)
	}

	// No scrubber is told of these: the settings are refused, and there is no vault.
	in.stop()
	broken := `
[model]
api_kye = "plain sesame two"
base_url = "https://me:sesame-three@example.invalid/sesame-four?key=sesame-five"
api_key = "secret:gone"
[channels.telegram]
token = 736573616
[mcp.desk]
command = ["desk", "--token", "sesame"]
env = { name = "sesame-seven" }
`
	in.writeFile("countersign.toml", broken)
	text := in.cli("report")
	assert.NotRegexp(t, "sesame|736573616", text)
	for _, want := range []string{"fail config", "model.api_kye = (left out)", "https://example.invalid/(left out)", "1 approvals pending"} {
		assert.Contains(t, text, want)
	}
	in.writeFile("countersign.toml", "[model]\napi_key = sesame-eight\n")
	assert.NotContains(t, in.cli("report"), "sesame")
	assert.Contains(t, in.cli("report", "--home", in.path("nowhere")), "does not exist")
	assert.NoDirExists(t, in.path("nowhere"))
}
