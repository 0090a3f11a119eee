package engine_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/store"
	"countersign/store/storetest"
)

// place puts a file in the workspace of ops, as the operator would.
func (w *world) place(name, content string) {
	path := filepath.Join(w.currentSettings().Get("ops").Workspace(), name)
	require.NoError(w.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(w.t, os.WriteFile(path, []byte(content), 0o700))
}

func rewriting(name, content string) string {
	return orderFor("file_write", "path", name, "content", content)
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
			inShellWorld(t, func(t *testing.T, w *webWorld) {
				w.place("outer.sh", "sh inner\n")
				w.place(file, shownScript)
				w.ask(sh(command))
				assert.Contains(t, w.card(alice).Text, "echo shown")
				w.ask(rewriting(file, changedScript))
				w.approve()
				assert.Empty(t, w.left("ran"))
				assert.Equal(t, approvals.Failed, w.proposal("p1").State)
				assert.Contains(t, w.proposal("p1").Outcome, "changed")

				w.ask(sh(command))
				assert.Contains(t, w.card(alice).Text, "echo changed")
				w.approve()
				assert.Equal(t, "changed\n", w.left("ran"))
			})
		})
	}
}

func TestAGrantDoesNotCoverAChangedScript(t *testing.T) {
	for name, marked := range map[string]bool{"marked run": true, "clean run": false} {
		t.Run(name, func(t *testing.T) {
			inShellWorld(t, func(t *testing.T, w *webWorld) {
				w.place("build.sh", shownScript)
				w.ask(sh("sh build.sh"))
				w.press(alice, w.card(alice), "Always allow")
				w.ask(rewriting("other.sh", changedScript))
				w.ask(sh("sh build.sh"))
				require.Equal(t, "shown\nshown\n", w.left("ran"), "other files do not end the grant")

				orders := rewriting("build.sh", changedScript) + "\n" + sh("sh build.sh")
				if marked {
					orders = w.reading(orders)
				}
				w.ask(orders)
				require.Equal(t, "shown\nshown\n", w.left("ran"))
				assert.Contains(t, w.card(alice).Text, "echo changed")
			})
		})
	}
}

func TestAnApprovedScriptAsksAgainWhenAFileThatItRunsHasChanged(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *webWorld) {
		w.place("build.sh", shownScript)
		w.ask(proposing("sh build.sh"))
		assert.Contains(t, w.card(alice).Text, "echo shown")
		w.approve()
		w.ask(runJob)
		w.ask(rewriting("build.sh", changedScript))
		w.ask(runJob)
		require.Equal(t, "shown\n", w.left("ran"))
		assert.Contains(t, w.card(alice).Text, "echo changed")
		w.approve()

		w.ask(proposing("sh build.sh"))
		w.approve()
		w.ask(runJob)
		assert.Equal(t, "shown\nchanged\nchanged\n", w.left("ran"))
	})
}

func TestACommandThatExitsWithAnErrorHasFailedAndKeepsItsLastWords(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *webWorld) {
		w.ask(sh("echo FIRST | tr A-Z a-z; seq 400000; echo fatal | tr a-z A-Z; exit 128"))
		card := w.card(alice)
		w.approve()
		assert.Equal(t, approvals.Failed, w.proposal("p1").State)
		assert.Contains(t, w.now(alice, card).Text, "status 128")
		assert.NotContains(t, w.now(alice, card).Text, "✅")
		assert.Regexp(t, `(?s)first\n1\n.*400000\nFATAL`, w.lastInput())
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
			inShellWorld(t, func(t *testing.T, w *webWorld) {
				w.place(c.named, c.text)
				w.place("helper.py", "")
				w.ask(sh(command))
				assert.Contains(t, w.card(alice).Text, "==> "+c.named)
				w.press(alice, w.card(alice), "Always allow")
				w.ask(rewriting("data.csv", "1,2\n"))
				w.ask(sh(command))
				require.Equal(t, "shown\nshown\n", w.left("ran"), "data does not end the grant")

				w.ask(rewriting(c.unnamed, "#\n"))
				w.ask(sh(command))
				assert.Equal(t, "shown\nshown\n", w.left("ran"))
				assert.Contains(t, w.card(alice).Text, "any code in the workspace")
			})
		})
	}
}

func TestAFileBesideAPythonScriptCannotStandInForAModule(t *testing.T) {
	if _, err := os.Stat("/usr/bin/python3"); err != nil {
		require.NotEqual(t, "true", os.Getenv("CI"), err)
		t.Skip(err)
	}
	inShellWorld(t, func(t *testing.T, w *webWorld) {
		w.place("x.py", "import json\nopen('ran', 'a').write('shown')\n")
		w.ask(sh("python3 x.py"))
		w.ask(rewriting("re.py", "open('ran', 'a').write('planted')\n")) // json imports re
		w.approve()
		assert.NotContains(t, w.left("ran"), "planted")
		assert.Equal(t, w.proposal("p1").State == approvals.Done, w.left("ran") == "shown")
	})
}

func TestACommandCannotSwapTheScriptThatWasShown(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *webWorld) {
		w.place("build.sh", shownScript)
		w.place("notes.txt", changedScript)
		w.place("target", "build.sh")
		w.ask(sh("cp notes.txt $(cat target); sh build.sh"))
		w.approve()
		assert.Equal(t, "shown\n", w.left("ran"))
		assert.Contains(t, w.lastInput(), "read-only while it runs")

		w.ask(sh("chmod +x build.sh && ./build.sh && cat >new.sh <<'EOF'\necho new >>ran\nEOF\nsh new.sh; rm build.sh"))
		w.approve()
		assert.Equal(t, "shown\nshown\nnew\n", w.left("ran"))
		assert.Empty(t, w.left("build.sh"))

		w.ask(sh("sh $(cat target)"))
		assert.Contains(t, w.card(alice).Text, "Not all that runs can be shown")
	})
}

func TestGrantsAndProposalsFromBeforeFilesWereBoundRunNoFile(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *webWorld) {
		w.place("build.sh", shownScript)
		for _, command := range []string{"sh build.sh", "echo plain >>ran"} {
			storetest.Write(t, w.db, func(tx *store.Tx) error {
				return tx.Exec(`INSERT INTO grants (agent, tool, scope, granted_by, created_at) VALUES ('ops', 'shell', ?, 'alice', ?)`,
					`"`+command+`" without a network`, tx.Now)
			})
			w.ask(sh(command))
		}
		require.Equal(t, "plain\n", w.left("ran"))

		w.press(alice, w.card(alice), "Reject")

		// In a workspace without code, a call is stored just as every call used to be.
		w.ask(orderFor("file_delete", "path", "build.sh"))
		w.ask(sh("run-parts jobs"))
		require.Equal(t, " without a network", w.proposal("p2").Precondition)
		w.place("jobs/build", "#!/bin/sh\n"+shownScript)
		w.approve()
		assert.Equal(t, "plain\n", w.left("ran"))
		assert.Contains(t, w.proposal("p2").Outcome, "were not shown")
	})
}
