package shell_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/engine/agent"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/module"
	"countersign/engine/modules/shell"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/vault"
)

const token = "QZQZ-first-value"

func bindSecret(w *WebWorld, name, value, agent string, hosts ...string) {
	require.NoError(w.T, w.Vault.Set(w.T.Context(), audit.System("test"), name, value, &vault.Binding{Agents: []string{agent}, Hosts: hosts}))
}

func proposingWith(content string, network bool, secrets ...string) string {
	return OrderFor("script_propose", "name", "job", "content", content, "network", network, "secrets", secrets)
}

// approveWithToken approves a script that has the secret api-key and no network.
func approveWithToken(w *WebWorld, content string) {
	bindSecret(w, "api-key", token, "ops", "api.invalid")
	w.Ask(proposingWith(content, false, "api-key"))
	w.Approve()
}

func runOn(input string) string { return OrderFor("script_run", "name", "job", "input", input) }

// assertNoLeak searches what the model and people got, and every file of the home.
func assertNoLeak(t *testing.T, w *WebWorld) {
	assert.NotContains(t, fmt.Sprint(w.Requests(), w.Transcript(DM(Alice)), w.Transcript(DM(Bob))), "QZQZ")
	require.NoError(t, filepath.WalkDir(w.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && !strings.HasSuffix(path, "-shm") { // closing that file would drop SQLite's locks
			data, _ := os.ReadFile(path)
			assert.False(t, strings.Contains(string(data), "QZQZ"), path)
		}
		return err
	}))
}

func TestAScriptGetsItsSecretAndNothingElseDoes(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		w.SetPolicy("shell", approvals.Auto)
		bindSecret(w, "api-key", token, "ops", "api.invalid")
		bindSecret(w, "other", "QZQZ-other", "ops", "api.invalid")
		w.Ask(proposingWith(`echo "${#SECRET_API_KEY} $SECRET_API_KEY [$SECRET_OTHER]"; printf %s "$SECRET_API_KEY" | base64`, false, "API-Key"))
		assert.Regexp(t, `(?s)job run without a network, with the secret api-key, in version.*\$SECRET_API_KEY, and sees no workspace`, w.Card(Alice).Text)
		w.Approve()
		assert.Contains(t, auditedText(w, "script.approved"), `"secrets":["api-key"]`)
		assert.Empty(t, w.Audited("secret.used"))

		w.Ask(runJob)
		assert.Regexp(t, `^16 \[secret\] \[\]\n\[secret\]=*$`, w.LastInput())
		assert.Contains(t, auditedText(w, "secret.used"), "the script job")
		bindSecret(w, "api-key", "QZQZ-rotated", "ops", "api.invalid")
		w.Ask(runJob)
		assert.Contains(t, w.LastInput(), "12 [secret]")

		w.Ask(sh(`env | grep -c SECRET_; true`))
		assert.Equal(t, "0", w.LastInput())
		w.Ask(OrderFor("shell", "command", "true", "secrets", []string{"api-key"}))
		assert.Len(t, w.Audited("call.refused"), 1)
		assert.Contains(t, w.Say(Alice, DM(Alice), "/scripts"), "with the secret api-key")
		assertNoLeak(t, w)
	})
}

func TestAScriptWithSecretsTradesOnlyOneFileEachWay(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		approveWithToken(w, `test -e /workspace || echo apart; echo "$SECRET_API_KEY" >/tmp/kept; tr a-z A-Z <"$INPUT" >"$OUTPUT"`)
		place(w.World, "build.sh", "echo new code")
		place(w.World, "words", "walrus")
		w.Ask(runOn("words"))
		assert.Equal(t, "apart\n[Its output is in output/job (6 bytes).]", w.LastInput())
		assert.Equal(t, "WALRUS", w.ReadOpsFile("output/job"))
		w.ExpectNoCard()

		w.Ask(runJob)
		assert.Contains(t, w.LastInput(), "It can read one file as $INPUT")
		assert.Equal(t, "WALRUS", w.ReadOpsFile("output/job"), "a failure keeps the last output")

		outside := filepath.Join(t.TempDir(), "outside")
		require.NoError(t, os.WriteFile(outside, []byte("theirs"), 0o600))
		require.NoError(t, os.Symlink(outside, w.OpsPath("link")))
		for _, input := range []string{"output", "missing", "link", "../agent.toml"} {
			w.Ask(runOn(input))
			assert.Contains(t, w.LastInput(), "the input must be one file of the workspace", input)
		}
		require.NoError(t, os.RemoveAll(w.OpsPath("output")))
		require.NoError(t, os.Symlink(filepath.Dir(outside), w.OpsPath("output")))
		w.Ask(runOn("words"))
		assert.Contains(t, w.LastInput(), "output/job could not be written")
		assert.NoFileExists(t, filepath.Join(filepath.Dir(outside), "job"))
		assertNoLeak(t, w)
	})
}

func TestAnEmptyOutputReplacesAnEarlierOne(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		approveWithToken(w, `grep ERROR "$INPUT" >"$OUTPUT" || true`)
		for _, log := range []struct{ text, errors string }{{"ERROR old\n", "ERROR old\n"}, {"all fine\n", ""}} {
			place(w.World, "log", log.text)
			w.Ask(runOn("log"))
			assert.Equal(t, log.errors, w.ReadOpsFile("output/job"))
		}
	})
}

func TestASecretIsLeftInNoFile(t *testing.T) {
	for script, want := range map[string]string{
		`echo "url = https://bot:$SECRET_API_KEY@api.invalid" >"$OUTPUT"`: "holds a secret, so it was discarded",
		`echo "bot:$SECRET_API_KEY" | base64 >"$OUTPUT"`:                  "holds a secret, so it was discarded",
		`env >/tmp/env; tar -C /tmp -czf "$OUTPUT" env`:                   "holds a secret, so it was discarded",
		`echo "$SECRET_API_KEY" >.netrc`:                                  "Read-only file system",
		`echo "$SECRET_API_KEY" >/workspace/.netrc`:                       "sees no workspace",
	} {
		t.Run(script, func(t *testing.T) {
			inShellWorld(t, func(t *testing.T, w *WebWorld) {
				approveWithToken(w, script)
				w.Ask(runJob)
				assert.Contains(t, w.LastInput(), want)
				assert.NoDirExists(t, w.OpsPath("output"))
				assertNoLeak(t, w)
			})
		})
	}
}

func TestNoCardForAScriptThatCannotHaveItsSecrets(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		listHosts(w, "api.invalid", "other.invalid")
		bindSecret(w, "api-key", token, "ops", "api.invalid")
		bindSecret(w, "other", token, "ops", "other.invalid")
		bindSecret(w, "unlisted", token, "ops", "unlisted.invalid")
		bindSecret(w, "theirs", token, "research", "api.invalid")
		for order, want := range map[string]string{
			proposingWith("true", false, "missing"):                "is bound to this agent",
			proposingWith("true", false, "theirs"):                 "is bound to this agent",
			proposingWith("true", false, "{{secret:api-key}}"):     "takes names alone",
			proposingWith("true", false, "api-key", "api.key"):     "would both be $SECRET_API_KEY",
			proposingWith("true", true, "unlisted"):                "may be sent only to unlisted.invalid",
			proposingWith("true", true, "api-key", "other"):        "may be sent only to other.invalid",
			proposingWith(`eval "$1"`, false, "api-key"):           "may run only its own text",
			proposingWith(`awk "$1"`, false, "api-key"):            "it gives awk a program",
			proposingWith(`"$@"`, false, "api-key"):                "may run only its own text",
			proposingWith(`sh "$INPUT"`, false, "api-key"):         "may run only its own text",
			proposingWith(`python3 /input`, false, "api-key"):      "may run only its own text",
			proposingWith(`. /workspace/env.sh`, false, "api-key"): "may run only its own text",
		} {
			w.Ask(order)
			assert.Contains(t, w.LastInput(), want, order)
			time.Sleep(10 * time.Minute) // so that the guard sees no series of refusals
		}
		w.ExpectNoCard()
	})
}

func TestNoOptionReachesAScriptWithSecrets(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		approveWithToken(w, `echo "got $1"`)
		for arg, want := range map[string]string{"--upload-pack=x": "may start with", "main\t-o": "may start with", "fix-1 - now": "got fix-1 - now"} {
			w.Ask(OrderFor("script_run", "name", "job", "args", []string{arg}))
			assert.Contains(t, w.LastInput(), want)
		}
	})
}

func TestAScriptReachesOnlyItsSecretsHosts(t *testing.T) {
	inNarrowWorld(t, func(t *testing.T, w *WebWorld, host, _ string) {
		page := w.PutUp(w.Site.URL+"/page", "walrus")
		doctor := func() string {
			return fmt.Sprint(shell.Module{}.Checks(t.Context(), module.Exam{Settings: w.Host.Settings(), DB: w.DB}))
		}
		setSandboxNetwork(w.World, true)
		bindSecret(w, "api-key", token, "ops", "api.invalid")
		w.Ask(proposingWith(`curl -fsS --noproxy '' -o "$OUTPUT" "$1"`, true, "api-key"))
		assert.Contains(t, w.Card(Alice).Text, "with a network to api.invalid, with the secret api-key")
		w.Approve()
		fetch := func(url string) string {
			w.ClearMarks("conversation")
			w.Ask(OrderFor("script_run", "name", "job", "args", []string{url}))
			return w.LastInput()
		}
		assert.Contains(t, fetch(page), host+" was not reached: it is not among the hosts")
		assert.Contains(t, doctor(), "the script runs with a network to api.invalid")

		// A wider binding does not widen the approval, and a narrower one counts at once.
		bindSecret(w, "api-key", token, "ops", "api.invalid", host)
		assert.Contains(t, fetch(page), "not among the hosts")
		bindSecret(w, "api-key", token, "ops", host)
		assert.Contains(t, fetch(page), "may be sent only to "+host)
		assert.Contains(t, doctor(), "none of the hosts that it was approved with")
		assert.Empty(t, w.Audited("network.reached"))

		time.Sleep(10 * time.Minute)
		w.Ask(proposingWith(`curl -fsS --noproxy '' -o "$OUTPUT" "$1"`, true, "api-key"))
		w.Approve()
		fetch(page)
		assert.Equal(t, "walrus", w.ReadOpsFile("output/job"))
		assert.NotEmpty(t, w.MarkedFiles())
		assert.Contains(t, fetch(page), "Its output is in", "it cannot read the marked file, so it needs no card")
		w.ConfigureOps(func(a *agent.Agent) { a.AllowHosts = nil })
		assert.Contains(t, fetch(page), "may not use plain HTTP")
		w.ClearMarks("conversation")
		w.Ask(OrderFor("script_run", "name", "job", "args", []string{page}, "input", "output/job"))
		assert.Contains(t, w.Card(Alice).Text, "with the secret api-key")

		bindSecret(w, "api-key", token, "research", host)
		w.Approve()
		assert.Contains(t, w.LastInput(), "is bound to this agent")
		assert.Contains(t, doctor(), "not bound to its agent")
	})
}

func TestACallIsBoundToItsSecretsAndItsInput(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		const content = `echo "has ${#SECRET_API_KEY}"`
		w.SetPolicy("script_run", approvals.Approve)
		w.Ask(proposing(content))
		w.Approve()
		w.Ask(runOn("words"))
		assert.Contains(t, w.LastInput(), "only a script with secrets takes an input")
		w.Ask(runJob)
		earlier := w.Card(Alice)
		bindSecret(w, "api-key", token, "ops", "api.invalid")
		w.Ask(proposingWith(content, false, "api-key"))
		w.Press(Alice, w.WithButton(DM(Alice), "Approve")[1], "Approve")
		w.Press(Alice, earlier, "Always allow")
		assert.Contains(t, w.Proposal("p2").Outcome, "another version")
		w.Ask(runJob)
		assert.Empty(t, w.Audited("secret.used"), "the grant was for a script without secrets")
		w.Approve()
		assert.Contains(t, w.LastInput(), "has 16")

		place(w.World, "words", "first")
		w.Ask(runOn("words"))
		assert.Regexp(t, `(?s)words.*Its input has 5 bytes`, w.Card(Alice).Text)
		place(w.World, "words", "other")
		w.Approve()
		assert.Contains(t, w.LastInput(), "its input has changed")
		assert.Len(t, w.Audited("secret.used"), 1)
	})
}

func TestAScriptWithSecretsAsksOnceItsApproverIsRemovedEvenIfAnyCommandMayRun(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		w.SetPolicy("shell", approvals.Auto)
		approveWithToken(w, "true")
		require.NoError(t, w.DB.Write(t.Context(), func(tx *store.Tx) error { return tx.Exec(`UPDATE scripts SET void = 1`) }))
		w.Ask(runJob)
		assert.Contains(t, w.Card(Alice).Text, "has been removed")
		assert.Empty(t, w.Audited("secret.used"))
	})
}

func TestSecretsAreOfferedOnlyToAnAgentThatHasSome(t *testing.T) {
	inShellWorld(t, func(t *testing.T, w *WebWorld) {
		w.SetPolicy("shell", approvals.Auto)
		offered := func() string {
			w.Ask(sh("true"))
			specs, err := json.Marshal(w.LatestRequest().Tools)
			require.NoError(t, err)
			require.Contains(t, string(specs), "script_propose")
			return string(specs)
		}
		bindSecret(w, "theirs", token, "research", "api.invalid")
		assert.NotRegexp(t, `secrets|"input"`, offered())
		bindSecret(w, "api-key", token, "ops", "api.invalid")
		assert.Regexp(t, `gets: api-key \(\$SECRET_API_KEY, for api.invalid\)\. .*"input"`, offered())
	})
}
