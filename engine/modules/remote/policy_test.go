package remote_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/instance"
	. "countersign/engine/internal/enginetest"
)

func (w *world) setRules(rules ...approvals.Condition) {
	w.ChangeSettings(func(s *instance.Settings) { s.Rules = rules })
}

func TestEveryOverwriteNeedsACard(t *testing.T) {
	for name, free := range map[string]func(*world){
		"by default": func(*world) {},
		"policy":     func(w *world) { w.SetPolicy("remote_put", approvals.Auto) },
		"wide rule": func(w *world) {
			w.setRules(approvals.Condition{Tool: "*", Host: []string{"127.0.0.1"}, Rule: approvals.Auto})
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, newWebDAV(t, nil), func(t *testing.T, w *world) {
				free(w)
				w.site.put("a.txt", "old")
				require.Contains(t, w.upload("a.txt", "new", "overwrite", true), "Staged")
				assert.Empty(t, w.WithButton(DM(Alice), "Always allow"))
				assert.Empty(t, w.WithButton(DM(Alice), "Allow 1 hour"))
				assert.Equal(t, "old", w.site.files()["a.txt"])
				assert.Contains(t, w.press("Approve"), "It replaced the file")
			})
		})
	}
}

func TestARuleCanFreeTheNewFilesOfAFolder(t *testing.T) {
	inWorld(t, newWebDAV(t, nil), func(t *testing.T, w *world) {
		w.setRules(approvals.Condition{Tool: "remote_put", Host: []string{"127.0.0.1"}, Path: []string{"reports/**"}, Rule: approvals.Auto})
		assert.Contains(t, w.upload("reports/a.txt", "a", "overwrite", true), "Uploaded")
		assert.Contains(t, w.upload("notes.txt", "c"), "Staged")
	})
}

// The settings take read_only only with a method, so it is enough that no method matches.
func TestNoRuleDeclaresAnUploadOrAShareReadOnly(t *testing.T) {
	onNextcloud(t, func(t *testing.T, w *world, _ *nextcloud) {
		w.setRules(approvals.Condition{Tool: "*", Method: []string{"GET", "POST", "MOVE", "new", "overwrite"}, Host: []string{"127.0.0.1"}, ReadOnly: new(true)})
		assert.Contains(t, w.upload("a.txt", "a"), "Staged")
		assert.Contains(t, w.upload("week 1.md", "a", "overwrite", true), "Staged")
		assert.Contains(t, w.call("remote_share", "path", "week 1.md", "user", "dave"), "Staged")
		for _, id := range []string{"p1", "p2", "p3"} {
			assert.False(t, w.Proposal(id).Facts.ReadOnly, id)
		}
	})
}

func TestAnUploadBehindAPublicLinkNeedsACardThatSaysSo(t *testing.T) {
	for _, linked := range []share{{path: "/" + folder, shareType: "3"}, {path: "/" + folder + "/out", shareType: "3"}, {path: "/" + folder + "/out", shareType: "4"}} {
		onNextcloud(t, func(t *testing.T, w *world, cloud *nextcloud) {
			cloud.put("out/old.txt", "old")
			w.upload("out/a.txt", "a")
			cloud.change(func() { cloud.shares = []share{linked} })
			assert.Contains(t, w.press("Approve"), "nothing was uploaded", "the link came after the card")

			w.SetPolicy("remote_put", approvals.Auto)
			require.Contains(t, w.upload("out/deeper/b.txt", "b"), "Staged")
			assert.Contains(t, w.Card(Alice).Text, "can read it without a login")
			assert.Contains(t, w.press("Approve"), "Uploaded")

			w.SetPolicy("remote_put", approvals.ApproveTwo)
			w.upload("out/old.txt", "new", "overwrite", true)
			assert.Contains(t, w.Card(Alice).Text, "can read it without a login")
		})
	}
}

func TestNoWayOfNamingADownloadPassesTheRulesForFileWrite(t *testing.T) {
	inWorld(t, newWebDAV(t, nil), func(t *testing.T, w *world) {
		w.site.put("a.txt", "a")
		w.PutOpsFile("downloads/other", "")
		require.NoError(t, os.Symlink("downloads", w.OpsPath("link")))
		w.setRules(approvals.Condition{Tool: "file_write", Path: []string{"downloads/**"}, Rule: approvals.Deny})
		for _, saveAs := range []string{"", "downloads/", "./x/../downloads/b.txt", "link/", "Downloads/b.txt"} {
			assert.Contains(t, w.call("remote_get", "path", "a.txt", "save_as", saveAs), "denied", saveAs)
			w.Wait(Day) // refusals in a row would quarantine the agent
		}
		w.ChangeSettings(func(s *instance.Settings) {
			s.Policy = approvals.Policy{"file_write": approvals.Deny, "remote_get": approvals.Auto}
		})
		w.Say(Carol, DM(Carol), OrderFor("remote_get", "remote", "box", "path", "a.txt"))
		assert.Contains(t, w.LastInput(), "denied", "in a direct chat")

		w.SetPolicy("file_write", approvals.Approve)
		w.call("remote_get", "path", "a.txt", "save_as", "b.txt")
		w.SetPolicy("file_write", approvals.Deny)
		assert.Contains(t, w.press("Approve"), "denied now")

		w.SetPolicy("file_write", approvals.Approve)
		w.call("remote_get", "path", "a.txt", "save_as", "c.txt")
		w.ConfigureOps(func(a *agent.Agent) { a.Tools = []string{"remote:box", "remote"} })
		assert.Contains(t, w.press("Approve"), "needs the toolset files")
		assert.Zero(t, w.site.loginsTried())
	})
}
