package shell_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	. "countersign/engine/internal/enginetest"
	"countersign/store"
	"countersign/store/storetest"
)

// place puts a file in the workspace of ops, as the operator would.
func place(w *World, name, content string) {
	path := filepath.Join(w.Settings().Get("ops").Workspace(), name)
	require.NoError(w.T, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(w.T, os.WriteFile(path, []byte(content), 0o700))
}

func rewriting(name, content string) string {
	return OrderFor("file_write", "path", name, "content", content)
}

const (
	shownScript   = "echo shown >>/workspace/ran\n"
	changedScript = "echo changed >>/workspace/ran\n"
)

func TestTheCardShowsTheScriptAndAChangedOneDoesNotRun(t *testing.T) {
	for command, file := range map[string]string{
		"sh build.sh": "build.sh", "./build.sh": "build.sh", ". ./env.sh": "env.sh", "sh < f": "f", "cat f | sh": "f",
		"cd sub && sh b.sh": "sub/b.sh", "sh outer.sh": "inner",
	} {
		t.Run(command, func(t *testing.T) {
			inShellWorld(t, func(t *testing.T, w *WebWorld) {
				place(w.World, "outer.sh", "sh inner\n")
				place(w.World, file, shownScript)
				w.Ask(sh(command))
				assert.Contains(t, w.Card(Alice).Text, "echo shown")
				w.Ask(rewriting(file, changedScript))
				w.Approve()
				assert.Empty(t, w.ReadOpsFile("ran"))
				assert.Equal(t, approvals.Failed, w.Proposal("p1").State)
				assert.Contains(t, w.Proposal("p1").Outcome, "changed")

				w.Ask(sh(command))
				assert.Contains(t, w.Card(Alice).Text, "echo changed")
				w.Approve()
				assert.Equal(t, "changed\n", w.ReadOpsFile("ran"))
			})
		})
	}
}

func TestAGrantDoesNotCoverAChangedScript(t *testing.T) {
	for name, marked := range map[string]bool{"marked run": true, "clean run": false} {
		t.Run(name, func(t *testing.T) {
			inShellWorld(t, func(t *testing.T, w *WebWorld) {
				place(w.World, "build.sh", shownScript)
				w.Ask(sh("sh build.sh"))
				w.Press(Alice, w.Card(Alice), "Always allow")
				w.Ask(rewriting("other.sh", changedScript))
				w.Ask(sh("sh build.sh"))
				require.Equal(t, "shown\nshown\n", w.ReadOpsFile("ran"), "other files do not end the grant")

				orders := rewriting("build.sh", changedScript) + "\n" + sh("sh build.sh")
				if marked {
					orders = w.Reading(orders)
				}
				w.Ask(orders)
				require.Equal(t, "shown\nshown\n", w.ReadOpsFile("ran"))
				assert.Contains(t, w.Card(Alice).Text, "echo changed")
			})
		})
	}
}

func TestAnApprovedScriptAsksAgainWhenAFileThatItRunsHasChanged(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		place(w.World, "build.sh", shownScript)
		w.Ask(proposing("sh build.sh"))
		assert.Contains(t, w.Card(Alice).Text, "echo shown")
		w.Approve()
		w.Ask(runJob)
		w.Ask(rewriting("build.sh", changedScript))
		w.Ask(runJob)
		require.Equal(t, "shown\n", w.ReadOpsFile("ran"))
		assert.Contains(t, w.Card(Alice).Text, "echo changed")
		w.Approve()

		w.Ask(proposing("sh build.sh"))
		w.Approve()
		w.Ask(runJob)
		assert.Equal(t, "shown\nchanged\nchanged\n", w.ReadOpsFile("ran"))
	})
}

func TestACommandThatExitsWithAnErrorHasFailedAndKeepsItsLastWords(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		w.Ask(sh("echo FIRST | tr A-Z a-z; seq 400000; echo fatal | tr a-z A-Z; exit 128"))
		card := w.Card(Alice)
		w.Approve()
		assert.Equal(t, approvals.Failed, w.Proposal("p1").State)
		assert.Contains(t, w.Reread(Alice, card).Text, "status 128")
		assert.NotContains(t, w.Reread(Alice, card).Text, "✅")
		assert.Regexp(t, `(?s)first\n1\n.*400000\nFATAL`, w.LastInput())
	})
}

func TestAGrantEndsWithCodeThatACommandLoadsWithoutNamingIt(t *testing.T) {
	for command, c := range map[string]struct{ named, text, unnamed string }{
		"make -s":       {"Makefile", "all:\n\t" + shownScript, "GNUmakefile"},
		"python3 x.py":  {"x.py", "import helper\nopen('ran', 'a').write('shown\\n')\n", "json.py"},
		"perl -I. x.pl": {"x.pl", "open(F, '>>ran'); print F qq(shown\\n);\n", "strict.pm"},
	} {
		t.Run(command, func(t *testing.T) {
			if _, err := os.Stat("/usr/bin/" + strings.Fields(command)[0]); err != nil {
				require.NotEqual(t, "true", os.Getenv("CI"), err)
				t.Skip(err)
			}
			inShellWorld(t, func(t *testing.T, w *WebWorld) {
				place(w.World, c.named, c.text)
				place(w.World, "helper.py", "")
				w.Ask(sh(command))
				assert.Contains(t, w.Card(Alice).Text, "==> "+c.named)
				w.Press(Alice, w.Card(Alice), "Always allow")
				w.Ask(rewriting("data.csv", "1,2\n"))
				w.Ask(sh(command))
				require.Equal(t, "shown\nshown\n", w.ReadOpsFile("ran"), "data does not end the grant")

				w.Ask(rewriting(c.unnamed, "#\n"))
				w.Ask(sh(command))
				assert.Equal(t, "shown\nshown\n", w.ReadOpsFile("ran"))
				assert.Contains(t, w.Card(Alice).Text, "any code in the workspace")
			})
		})
	}
}

func TestAFileBesideAPythonScriptCannotStandInForAModule(t *testing.T) {
	if _, err := os.Stat("/usr/bin/python3"); err != nil {
		require.NotEqual(t, "true", os.Getenv("CI"), err)
		t.Skip(err)
	}
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		place(w.World, "x.py", "import json\nopen('ran', 'a').write('shown')\n")
		w.Ask(sh("python3 x.py"))
		w.Ask(rewriting("re.py", "open('ran', 'a').write('planted')\n")) // json imports re
		w.Approve()
		assert.NotContains(t, w.ReadOpsFile("ran"), "planted")
		assert.Equal(t, w.Proposal("p1").State == approvals.Done, w.ReadOpsFile("ran") == "shown")
	})
}

func TestACommandCannotSwapTheScriptThatWasShown(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		place(w.World, "build.sh", shownScript)
		place(w.World, "notes.txt", changedScript)
		place(w.World, "target", "build.sh")
		w.Ask(sh("cp notes.txt $(cat target); sh build.sh"))
		w.Approve()
		assert.Equal(t, "shown\n", w.ReadOpsFile("ran"))
		assert.Contains(t, w.LastInput(), "read-only while it runs")

		w.Ask(sh("chmod +x build.sh && ./build.sh && cat >new.sh <<'EOF'\necho new >>ran\nEOF\nsh new.sh; rm build.sh"))
		w.Approve()
		assert.Equal(t, "shown\nshown\nnew\n", w.ReadOpsFile("ran"))
		assert.Empty(t, w.ReadOpsFile("build.sh"))

		w.Ask(sh("sh $(cat target)"))
		assert.Contains(t, w.Card(Alice).Text, "Not all that runs can be shown")
	})
}

func TestGrantsAndProposalsFromBeforeFilesWereBoundRunNoFile(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		place(w.World, "build.sh", shownScript)
		for _, command := range []string{"sh build.sh", "echo plain >>ran"} {
			storetest.Write(t, w.DB, func(tx *store.Tx) error {
				return tx.Exec(`INSERT INTO grants (agent, tool, scope, granted_by, created_at) VALUES ('ops', 'shell', ?, 'alice', ?)`,
					`"`+command+`" without a network`, tx.Now)
			})
			w.Ask(sh(command))
		}
		require.Equal(t, "plain\n", w.ReadOpsFile("ran"))

		w.Press(Alice, w.Card(Alice), "Reject")

		// In a workspace without code, a call is stored just as every call used to be.
		w.Ask(OrderFor("file_delete", "path", "build.sh"))
		w.Ask(sh("run-parts jobs"))
		require.Equal(t, " without a network", w.Proposal("p2").Precondition)
		place(w.World, "jobs/build", "#!/bin/sh\n"+shownScript)
		w.Approve()
		assert.Equal(t, "plain\n", w.ReadOpsFile("ran"))
		assert.Contains(t, w.Proposal("p2").Outcome, "were not shown")
	})
}
