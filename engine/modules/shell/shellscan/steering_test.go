package shellscan_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/modules/shell/shellscan"
)

func TestAScriptThatRunsWhatItIsGivenIsSteerable(t *testing.T) {
	const python = "#!/usr/bin/python3\nimport os, re, subprocess, sys\n"
	for script, want := range map[string]string{
		`eval "$1"`:                          "put together while it runs",
		`awk -F , "$1"`:                      "gives awk a program",
		`sed -e p -e "s/a/$1/" "$INPUT"`:     "gives sed a program",
		`jq -r --arg a b "$1" "$INPUT"`:      "gives jq a program",
		`jq -n -f "$INPUT"`:                  "gives jq a program",
		`curl -K "$INPUT"`:                   "gives curl settings",
		`cd /tmp; tar xf "$INPUT"; npm test`: "npm runs a project's code",
		`cd /tmp; tar xf "$INPUT"; go test`:  "go runs a project's code",
		python + "exec(sys.argv[1])":         "runs a string",
		python + "os.system(sys.argv[1])":    "runs a string",
		"#!/usr/bin/perl\neval $ARGV[0]":     "runs a string",

		`awk -v name="$1" '$1 == name' "$INPUT"`:              "",
		`jq -r --arg id "$1" '.[$id]' "$INPUT"`:               "",
		`sed -n 1p "$INPUT"`:                                  "",
		`echo "user = bot:$SECRET_A" | curl -K - "$1"`:        "",
		`npm view "$1"`:                                       "",
		python + `subprocess.run(["kubectl", "exec", "pod"])`: "",
	} {
		got, err := shellscan.Steerable(t.Context(), shellscan.View{Workspace: t.TempDir()}, "/script/job", script, "INPUT")
		require.NoError(t, err)
		if assert.Contains(t, got, want, script); want == "" {
			assert.Empty(t, got, script)
		}
	}
}
