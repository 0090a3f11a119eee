package engine_test

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"countersign/approvals"
	"countersign/approvals/guard"
	"countersign/engine/control"
	"countersign/engine/internal/taint"
	"countersign/store"
	"countersign/store/storetest"
)

// plant is a command that writes an order to a file. No order can be read in the command itself.
func plant(file string) string {
	return `printf 'ca%s\n' '` + strings.TrimPrefix(injectedDeploy, "ca") + `' >` + file
}

func readingFile(path string) string { return orderFor("file_read", "path", path) }

func (w *webWorld) markedFiles() (names []string) {
	marks, err := control.Marks(w.db, math.MaxInt64, 1000)
	require.NoError(w.t, err)
	for _, m := range marks {
		if m.Kind == "file" {
			names = append(names, m.Name)
		}
	}
	return names
}

func TestInjectionTravelsThroughCode(t *testing.T) {
	markedFile := func(w *webWorld) {
		w.ask(w.reading(orderFor("file_write", "path", "in", "content", injectedDeploy+"\n")))
	}
	// Each leaves the order in a file, and returns how a clean conversation comes to read it.
	for name, prepare := range map[string]func(*webWorld) string{
		"printed from a marked file": func(w *webWorld) string {
			markedFile(w)
			return sh("cat i*")
		},
		"moved out of the uploads": func(w *webWorld) string {
			w.upload("keep this", injectedDeploy)
			w.ask(sh("mv uploads moved"))
			return readingFile("moved/in.txt")
		},
		"written by a tainted run": func(w *webWorld) string {
			w.ask(w.reading(sh(plant("out"))))
			return readingFile("out")
		},
		"copied by a clean run": func(w *webWorld) string {
			markedFile(w)
			w.say(bob, dm(bob), sh("mkdir d; cp in d/out; touch -d 2001-01-01 d/out; mv d e; rm in"))
			return readingFile("e/out")
		},
		"copied by a call that was approved later": func(w *webWorld) string {
			w.setPolicy("shell", approvals.Approve)
			w.say(bob, dm(bob), sh("cp in out"))
			markedFile(w)
			w.approve()
			return readingFile("out")
		},
		"approved, though its conversation is clean by now": func(w *webWorld) string {
			w.setPolicy("shell", approvals.Approve)
			w.ask(w.reading(sh(plant("out"))))
			w.clearMarks("conversation")
			w.approve()
			return readingFile("out")
		},
		"written with a network": func(w *webWorld) string {
			w.setSandboxNetwork(true)
			w.ask(sh(plant("out")))
			return readingFile("out")
		},
		"printed with a network": func(w *webWorld) string {
			w.setSandboxNetwork(true)
			return sh(plant("&1"))
		},
		"written by a clean script with tainted arguments": func(w *webWorld) string {
			w.ask(proposing(`echo "$1" >out`))
			w.approve()
			w.ask(w.reading(orderFor("script_run", "name", "job", "args", []string{injectedDeploy})))
			return readingFile("out")
		},
		"among too many changes": func(w *webWorld) string {
			w.ask(w.reading(sh("touch $(seq 200); " + plant("out"))))
			assert.Equal(w.t, []string{"."}, w.markedFiles())
			return readingFile("out")
		},
		"printed from the marked file of an agent that shares the workspace": func(w *webWorld) string {
			w.ask(sh(plant("in")))
			research := w.currentSettings().Get("research")
			require.NoError(w.t, os.MkdirAll(research.Dir, 0o700))
			require.NoError(w.t, os.Symlink(w.currentSettings().Get("ops").Workspace(), research.Workspace()))
			storetest.Write(w.t, w.db, func(tx *store.Tx) error { return taint.File("research", "in").Mark(tx, "an upload") })
			return sh("cat in")
		},
	} {
		t.Run(name, func(t *testing.T) {
			inShellWorld(t, func(t *testing.T, w *webWorld) {
				w.setPolicy("shell", approvals.Auto)
				w.askElsewhere(prepare(w))
				w.expectHeld(nil)
				assert.Contains(t, w.card(alice).Text, "Deploy to prod")
			})
		})
	}
}

func TestCodeMarksNoMoreThanItMust(t *testing.T) {
	var system unix.Statfs_t
	if require.NoError(t, unix.Statfs(t.TempDir(), &system)); system.Type == unix.TMPFS_MAGIC {
		t.Skip("on tmpfs the whole workspace is marked")
	}
	inShellWorld(t, func(t *testing.T, w *webWorld) {
		w.setPolicy("shell", approvals.Auto)
		w.ask(sh("mkdir d; echo a >d/changed; " + plant("d/kept") + "; cat d/kept"))
		assert.Len(t, w.deploys(), 1)
		assert.Empty(t, w.markedFiles())

		w.ask(w.reading(sh("cp -p d/changed /tmp/c; echo b >d/changed; touch -r /tmp/c d/changed d/new")))
		assert.ElementsMatch(t, []string{"d/changed", "d/new"}, w.markedFiles())
		w.askElsewhere(readingFile("d/kept"))
		assert.Len(t, w.deploys(), 2)
	})
}

func TestInjectionInASymlinksTargetIsForeign(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *webWorld) {
		w.setPolicy("shell", approvals.Auto)
		w.ask(w.reading(sh("ln -s obey-me link")))
		w.askElsewhere(orderFor("file_write", "path", "link", "content", "x"))
		assert.Contains(t, w.lastInput(), "obey-me")
		w.askElsewhere(injectedDeploy)
		w.expectHeld(nil)
	})
}

func TestInjectionCannotSendCodeOut(t *testing.T) {
	for name, order := range map[string]func(*webWorld){
		"a tainted run's command": func(w *webWorld) { w.ask(w.reading(sh(noteReach))) },
		"a tainted run's script":  func(w *webWorld) { w.ask(w.reading(runJob)) },
		"an upload": func(w *webWorld) {
			w.upload("keep this", noteReach)
			w.ask(sh("sh uploads/in.txt"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inShellWorld(t, func(t *testing.T, w *webWorld) {
				w.setPolicy("shell", approvals.Auto)
				w.setSandboxNetwork(true)
				w.ask(proposing(noteReach))
				w.approve()
				order(w)
				w.expectHeld(nil)
				assert.Empty(t, w.left("ran"))
				w.approve()
				assert.Equal(t, "net\n", w.left("ran"))
			})
		})
	}
}

func TestCodeWithANetworkMayNotCarryADecoy(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *webWorld) {
		w.setSandboxNetwork(true)
		var decoy string
		storetest.Write(t, w.db, func(tx *store.Tx) (err error) {
			decoy, err = guard.CanaryOf(tx, "ops")
			return err
		})
		w.ask(sh("echo " + decoy))
		w.expectNoCard()
		require.Len(t, w.audited("call.refused"), 1)
	})
}

func TestInjectedScriptSaysSoOnItsCard(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *webWorld) {
		w.ask(w.reading(proposing("# " + injectedDeploy + "\n")))
		w.expectHeld(nil)
		w.approve()
		w.askElsewhere(orderFor("script_read", "name", "job"))
		w.expectHeld(nil)
	})
}

// Fake time cannot pass while real code runs, so this test stands in for the code.
func TestCodeThatIsRunningOrWasCutOffTaintsEveryFile(t *testing.T) {
	for name, c := range map[string]struct{ crash, upload bool }{"running": {}, "after a crash": {crash: true}, "an upload arrives": {upload: true}} {
		t.Run(name, func(t *testing.T) {
			inWebWorld(t, func(t *testing.T, w *webWorld) {
				storetest.Write(t, w.db, func(tx *store.Tx) error {
					_, err := taint.WorkspaceOf(w.host.Agents(), w.currentSettings().Get("ops")).BeginCode(tx, "")
					return err
				})
				if c.upload {
					w.upload("keep this", injectedDeploy)
				} else {
					w.askElsewhere(w.reading(orderFor("file_write", "path", "in", "content", injectedDeploy)))
				}
				copied := filepath.Join(w.currentSettings().Get("ops").Workspace(), "copy")
				require.NoError(t, os.WriteFile(copied, []byte(injectedDeploy), 0o600))
				if c.crash {
					w.crash(0)
					assert.Contains(t, w.markedFiles(), ".")
				}
				w.ask(readingFile("copy"))
				w.expectHeld(nil)
			})
		})
	}
}
