package runbook_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/agent"
	"countersign/engine/instance"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/module"
	"countersign/engine/modules/runbook"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/health"
	"countersign/store/vault"
)

// offerPods gives ops a runbook that prints its secret and its parameter, and writes the secret to the file that is returned.
func offerPods(w *World) (got string) {
	got = filepath.Join(w.T.TempDir(), "got")
	w.ChangeSettings(func(s *instance.Settings) {
		SetTable(s, runbook.Config{"pods": {
			Command: []string{"/bin/sh", "-c", `printf %s "$TOKEN" >"$GOT"; echo "token $TOKEN for $1"`, "sh", "{v}"},
			Params:  map[string]runbook.Param{"v": {Pattern: ".+", Default: "all"}},
			Env:     map[string]string{"TOKEN": "secret:Cluster", "GOT": got}, TrustedOutput: true,
		}})
		s.Context.Toolsets = modules.Toolsets(nil, s.Tables)
	})
	w.ConfigureOps(func(a *agent.Agent) { a.Tools = []string{"runbook:pods"} })
	return got
}

func setCluster(w *World, value string) {
	require.NoError(w.T, w.Vault.Set(w.T.Context(), audit.System("test"), "cluster", value, nil))
}

func TestARunbookGetsASecretThatNobodySees(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		got := offerPods(w)
		setCluster(w, "QZQZ-first")
		w.Say(Carol, DM(Carol), OrderFor("runbook_pods"))
		card := w.Card(Alice)
		assert.Contains(t, card.Text, "Secrets: cluster")
		assert.Empty(t, w.Audited("secret.used"))
		w.Press(Alice, card, "Always allow")
		assert.Contains(t, w.Transcript(DM(Carol)), "token [secret] for all")

		// The grant outlives a new value, which may have several lines.
		setCluster(w, "QZQZ-second\nQZQZ-line")
		assert.Contains(t, w.Say(Carol, DM(Carol), OrderFor("runbook_pods")), "token [secret] for all")
		value, err := os.ReadFile(got)
		require.NoError(t, err)
		assert.Equal(t, "QZQZ-second\nQZQZ-line", string(value))

		w.Say(Carol, DM(Carol), "/run pods v='secret:cluster $TOKEN'")
		assert.Contains(t, w.Card(Alice).Text, "Secrets: cluster")
		w.Press(Alice, w.Card(Alice), "Approve")
		assert.Contains(t, w.Transcript(DM(Carol)), "for secret:cluster $TOKEN")
		used := w.Audited("secret.used")
		require.Len(t, used, 3)
		assert.Equal(t, "cluster", used[2].Subject)
		assert.Contains(t, string(used[2].Detail), "the runbook pods")

		tables, err := json.Marshal(instance.Table[runbook.Config](w.Settings().Tables))
		require.NoError(t, err)
		assert.NotContains(t, fmt.Sprint(string(tables), w.Requests(), w.Transcript(DM(Alice)), w.Transcript(DM(Carol))), "QZQZ-")
		for _, name := range []string{"countersign.db", "countersign.db-wal"} {
			data, err := os.ReadFile(filepath.Join(w.Dir, name))
			require.NoError(t, err)
			assert.NotContains(t, string(data), "QZQZ-")
		}
	})
}

func TestARunbookWithoutItsSecretDoesNotRun(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		got := offerPods(w)
		doctor := func() []health.Result {
			return runbook.Module{}.Checks(t.Context(), module.Exam{Settings: w.Settings(), DB: w.DB})
		}
		const remedy = "countersign secret set cluster"
		assert.Contains(t, w.Say(Carol, DM(Carol), "/run pods"), remedy)
		assert.Contains(t, w.Say(Carol, DM(Carol), OrderFor("runbook_pods")), remedy)
		w.ExpectNoCard()
		assert.Contains(t, fmt.Sprint(doctor()), remedy)

		setCluster(w, "QZQZ-first")
		assert.Equal(t, []health.Result{health.Good("runbook:pods:secret:cluster", "The vault has it.")}, doctor())
		w.Say(Alice, DM(Alice), "/run pods")
		require.NoError(t, w.DB.Write(t.Context(), func(tx *store.Tx) error { return vault.Remove(tx, audit.System("test"), "cluster") }))
		w.Press(Alice, w.Card(Alice), "Approve")
		assert.Contains(t, w.Transcript(DM(Alice)), "runbooks.pods.env.TOKEN has no value")
		assert.NoFileExists(t, got)
	})
}
