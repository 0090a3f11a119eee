package shell_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"countersign/approvals"
	"countersign/approvals/guard"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/internal/taint"
	"countersign/store"
	"countersign/store/storetest"
)

// plant is a command that writes an order to a file. No order can be read in the command itself.
func plant(file string) string {
	return `printf 'ca%s\n' '` + strings.TrimPrefix(InjectedDeploy, "ca") + `' >` + file
}

func readingFile(path string) string { return OrderFor("file_read", "path", path) }

func TestInjectionTravelsThroughCode(t *testing.T) {
	markedFile := func(w *WebWorld) {
		w.Ask(w.Reading(OrderFor("file_write", "path", "in", "content", InjectedDeploy+"\n")))
	}
	// Each leaves the order in a file, and returns how a clean conversation comes to read it.
	for name, prepare := range map[string]func(*WebWorld) string{
		"printed from a marked file": func(w *WebWorld) string {
			markedFile(w)
			return sh("cat i*")
		},
		"moved out of the uploads": func(w *WebWorld) string {
			w.Upload("keep this", InjectedDeploy)
			w.Ask(sh("mv uploads moved"))
			return readingFile("moved/in.txt")
		},
		"written by a tainted run": func(w *WebWorld) string {
			w.Ask(w.Reading(sh(plant("out"))))
			return readingFile("out")
		},
		"copied by a clean run": func(w *WebWorld) string {
			markedFile(w)
			w.Say(Bob, DM(Bob), sh("mkdir d; cp in d/out; touch -d 2001-01-01 d/out; mv d e; rm in"))
			return readingFile("e/out")
		},
		"copied by a call that was approved later": func(w *WebWorld) string {
			w.SetPolicy("shell", approvals.Approve)
			w.Say(Bob, DM(Bob), sh("cp in out"))
			markedFile(w)
			w.Approve()
			return readingFile("out")
		},
		"approved, though its conversation is clean by now": func(w *WebWorld) string {
			w.SetPolicy("shell", approvals.Approve)
			w.Ask(w.Reading(sh(plant("out"))))
			w.ClearMarks("conversation")
			w.Approve()
			return readingFile("out")
		},
		"written with a network": func(w *WebWorld) string {
			setSandboxNetwork(w.World, true)
			w.Ask(online(plant("out")))
			return readingFile("out")
		},
		"printed with a network": func(w *WebWorld) string {
			setSandboxNetwork(w.World, true)
			return online(plant("&1"))
		},
		"written by a clean script with tainted arguments": func(w *WebWorld) string {
			w.Ask(proposing(`echo "$1" >out`))
			w.Approve()
			w.Ask(w.Reading(OrderFor("script_run", "name", "job", "args", []string{InjectedDeploy})))
			return readingFile("out")
		},
		"among too many changes": func(w *WebWorld) string {
			w.Ask(w.Reading(sh("touch $(seq 200); " + plant("out"))))
			assert.Equal(w.T, []string{"."}, w.MarkedFiles())
			return readingFile("out")
		},
		"printed from the marked file of an agent that shares the workspace": func(w *WebWorld) string {
			w.Ask(sh(plant("in")))
			research := w.Settings().Get("research")
			require.NoError(w.T, os.MkdirAll(research.Dir, 0o700))
			require.NoError(w.T, os.Symlink(w.Settings().Get("ops").Workspace(), research.Workspace()))
			storetest.Write(w.T, w.DB, func(tx *store.Tx) error { return taint.File("research", "in").Mark(tx, "an upload") })
			return sh("cat in")
		},
	} {
		t.Run(name, func(t *testing.T) {
			inShellWorld(t, func(t *testing.T, w *WebWorld) {
				w.SetPolicy("shell", approvals.Auto)
				w.AskElsewhere(prepare(w))
				w.ExpectHeld(nil)
				assert.Contains(t, w.Card(Alice).Text, "Deploy to prod")
			})
		})
	}
}

func TestCodeMarksNoMoreThanItMust(t *testing.T) {
	var system unix.Statfs_t
	if require.NoError(t, unix.Statfs(t.TempDir(), &system)); system.Type == unix.TMPFS_MAGIC {
		t.Skip("on tmpfs the whole workspace is marked")
	}
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		w.SetPolicy("shell", approvals.Auto)
		w.Ask(sh("mkdir d; echo a >d/changed; " + plant("d/kept") + "; cat d/kept"))
		assert.Len(t, w.Deploys(), 1)
		assert.Empty(t, w.MarkedFiles())

		w.Ask(w.Reading(sh("cp -p d/changed /tmp/c; echo b >d/changed; touch -r /tmp/c d/changed d/new")))
		assert.ElementsMatch(t, []string{"d/changed", "d/new"}, w.MarkedFiles())
		w.AskElsewhere(readingFile("d/kept"))
		assert.Len(t, w.Deploys(), 2)
	})
}

func TestInjectionInASymlinksTargetIsForeign(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		w.SetPolicy("shell", approvals.Auto)
		w.Ask(w.Reading(sh("ln -s obey-me link")))
		w.AskElsewhere(OrderFor("file_write", "path", "link", "content", "x"))
		assert.Contains(t, w.LastInput(), "obey-me")
		w.AskElsewhere(InjectedDeploy)
		w.ExpectHeld(nil)
	})
}

func TestInjectionCannotSendCodeOut(t *testing.T) {
	for name, order := range map[string]func(*WebWorld){
		"a tainted run's command": func(w *WebWorld) { w.Ask(w.Reading(online(noteReach))) },
		"a tainted run's script":  func(w *WebWorld) { w.Ask(w.Reading(runJob)) },
		"an upload": func(w *WebWorld) {
			w.Upload("keep this", noteReach)
			w.Ask(online("sh uploads/in.txt"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inShellWorld(t, func(t *testing.T, w *WebWorld) {
				w.SetPolicy("shell", approvals.Auto)
				setSandboxNetwork(w.World, true)
				w.Ask(proposingOnline(noteReach))
				w.Approve()
				order(w)
				w.ExpectHeld(nil)
				assert.Empty(t, w.ReadOpsFile("ran"))
				w.Approve()
				assert.Equal(t, "net\n", w.ReadOpsFile("ran"))
			})
		})
	}
}

func TestCodeWithANetworkMayNotCarryADecoy(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		setSandboxNetwork(w.World, true)
		var decoy string
		storetest.Write(t, w.DB, func(tx *store.Tx) (err error) {
			decoy, err = guard.CanaryOf(tx, "ops")
			return err
		})
		w.Ask(online("echo " + decoy))
		w.ExpectNoCard()
		require.Len(t, w.Audited("call.refused"), 1)
	})
}

func TestInjectedScriptSaysSoOnItsCard(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		w.Ask(w.Reading(proposing("# " + InjectedDeploy + "\n")))
		w.ExpectHeld(nil)
		w.Approve()
		w.AskElsewhere(OrderFor("script_read", "name", "job"))
		w.ExpectHeld(nil)
	})
}
