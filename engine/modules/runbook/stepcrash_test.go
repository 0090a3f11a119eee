package runbook_test

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/modules/runbook"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/storetest"
)

// A recording is a whole run of the runbook job. Its write-ahead log, cut after any commit, is what a kill -9 there leaves.
type recording struct {
	database, log []byte
	// commits are the lengths of the log after each commit, from the approval on.
	commits []int
	// began has the length of the log at the moment at which each step's process began.
	began map[string]int
}

// record runs a job whose steps end as the scripts say. The last of them are for a failure.
func (w deployWorld) record(scripts []string, onFailure int) (r recording) {
	path := filepath.Join(w.Dir, "countersign.db")
	config, names := runbook.Config{}, []string(nil)
	for i, script := range scripts {
		name := fmt.Sprint("s", i+1)
		config[name], names = w.step(name, `wc -c <'`+path+`-wal' >"$0.began"; `+script), append(names, name)
	}
	config["job"] = runbook.Runbook{Steps: names[:len(names)-onFailure], OnFailure: names[len(names)-onFailure:]}
	w.define(config)
	read := func(path string) []byte {
		data, err := os.ReadFile(path)
		require.NoError(w.T, err)
		return data
	}
	w.Say(Carol, DM(Carol), "/run job")
	before := read(path + "-wal")
	require.NoError(w.T, w.DecideVia("cli", Alice, "p1", approvals.Yes))
	w.Wait(0)
	r = recording{database: read(path), log: read(path + "-wal"), began: map[string]int{}}
	require.Equal(w.T, before, r.log[:len(before)], "the log has only grown")

	// A frame is a header of 24 bytes and a page. The header's second number is not zero for a commit.
	frame := 24 + int(binary.BigEndian.Uint32(r.log[8:]))
	for at := len(before); at < len(r.log); at += frame {
		if binary.BigEndian.Uint32(r.log[at+4:]) != 0 {
			r.commits = append(r.commits, at+frame)
		}
	}
	for _, name := range w.begun() {
		length, err := strconv.Atoi(strings.TrimSpace(string(read(filepath.Join(w.dir, name+".began")))))
		require.NoError(w.T, err)
		r.began[name] = length
	}
	return r
}

// cutAt stops the instance, and returns a copy of its database as it was when the log had that length.
func (w deployWorld) cutAt(r recording, length int) string {
	w.Stop()
	path := filepath.Join(w.T.TempDir(), "countersign.db")
	require.NoError(w.T, os.WriteFile(path, r.database, 0o600))
	require.NoError(w.T, os.WriteFile(path+"-wal", r.log[:length], 0o600))
	require.NoError(w.T, os.WriteFile(filepath.Join(w.dir, "log"), nil, 0o600))
	return path
}

func TestARunbookOfStepsKilledAnywhereRepeatsNoStepAndSkipsNoneSilently(t *testing.T) {
	outcomes := map[approvals.State]int{}
	for seed := range uint64(8) {
		inDeployWorld(t, func(t *testing.T, w deployWorld) {
			random := rand.New(rand.NewPCG(seed, 18))
			onFailure := random.IntN(3)
			scripts := make([]string, 2+random.IntN(3)+onFailure)
			for i := range scripts {
				scripts[i] = []string{"true", "true", "true", "true", "exit 1", "kill -9 $$"}[random.IntN(6)]
			}
			r := w.record(scripts, onFailure)
			for _, length := range r.commits {
				at := fmt.Sprintf("seed %d, %q, cut at %d", seed, scripts, length)
				path := w.cutAt(r, length)
				w.Start(path)
				begun := w.begun()
				for name, began := range r.began {
					if began <= length {
						begun = append(begun, name)
					}
				}
				slices.Sort(begun)
				require.Equal(t, slices.Compact(slices.Clone(begun)), begun, "a step ran twice: %s", at)

				p := w.Proposal("p1")
				outcomes[p.State]++
				require.Len(t, p.Steps, len(scripts), at)
				complete, inDoubt := true, false
				for i, step := range p.Steps {
					switch ran := slices.Contains(begun, step.Runbook); step.State {
					case approvals.StepDone:
						assert.True(t, ran && scripts[i] == "true", at)
					case approvals.StepFailed:
						assert.True(t, ran && scripts[i] == "exit 1", at)
					case approvals.StepNotRun:
						assert.False(t, ran, at)
					default:
						assert.Equal(t, approvals.StepUnknown, step.State, at)
						assert.False(t, inDoubt, at)
					}
					assert.True(t, !inDoubt || step.State == approvals.StepNotRun, "something ran after an unknown step: %s", at)
					inDoubt = inDoubt || step.State == approvals.StepUnknown
					complete = complete && (step.OnFailure || step.State == approvals.StepDone)
				}
				assert.Equal(t, complete, p.State == approvals.Done, at)
				assert.Equal(t, inDoubt, p.State == approvals.Unknown, at)
				if !complete {
					told, err := store.Values[string](w.DB, `SELECT body FROM outbox WHERE person = 'carol'`)
					require.NoError(t, err)
					assert.Contains(t, strings.Join(told, "\n"), strings.TrimSuffix(p.Steps.Progress(), "."), "carol is not told where it stopped: %s", at)
				}
			}
		})
	}
	t.Log(outcomes)
	assert.Len(t, outcomes, 3, "the cuts lead to done, failed and unknown")
}

func TestAfterARestoreEveryStepThatMayHaveRunSinceIsUnknown(t *testing.T) {
	inDeployWorld(t, func(t *testing.T, w deployWorld) {
		r := w.record([]string{"true", "true", "true", "true"}, 1)
		path := w.cutAt(r, r.began["s2"])
		w.Start(filepath.Join(t.TempDir(), "countersign.db"))
		db, err := store.Open(t.Context(), path, w.DB.Secrets)
		require.NoError(t, err)
		defer db.Close()
		storetest.Write(t, db, func(tx *store.Tx) error {
			_, err := w.Control.Restored(tx, audit.System("restore"))
			return err
		})
		p, err := approvals.Get(db, "p1")
		require.NoError(t, err)
		assert.Equal(t, approvals.Unknown, p.State)
		assert.Contains(t, p.Outcome, "restored was made. Done: 1 s1. Unknown: 2 s2, 3 s3. On failure, unknown: 4 s4")
	})
}
