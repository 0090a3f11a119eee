package remote_test

import (
	"fmt"
	"os"
	"path"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/instance"
	"countersign/engine/internal/download"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/internal/journal"
)

func TestAListingAndADownloadAreForeignAndStayFree(t *testing.T) {
	onEachProtocol(t, func(t *testing.T, w *world) {
		const name = "Q1 #2/Über 100% [a]*?.csv"
		w.site.put(name, "a,b\r\n1,2\r\n")
		w.site.put(".empty", "")
		changed := time.Date(1999, 3, 4, 5, 6, 7, 0, time.UTC)
		require.NoError(t, os.Chtimes(w.site.path(name), changed, changed))
		w.ConfigureOps(func(a *agent.Agent) { a.TrustedHosts = []string{"127.0.0.1"} })

		listing := w.call("remote_list")
		assert.Regexp(t, `source="the remote box"[^\n]*\nsource: \w+://127.0.0.1:\d+/\S*Team%20Reports\nfetched_at: 2000\S+\ndata_as_of: 2000\S+\n\n\.empty \(0 bytes, .*\nQ1 #2/\n`, listing)
		assert.Contains(t, w.call("remote_list", "path", "/Q1 #2/"), "Über 100% [a]*?.csv (10 bytes, changed 1999-03-04")
		assert.Contains(t, w.call("remote_list", "path", name), "Über 100% [a]*?.csv (10 bytes, changed 1999-03-04 05:06 UTC)")

		assert.Contains(t, w.call("remote_get", "path", name, "save_as", "in/q1.csv"), "data_as_of: 1999-03-04T05:06:07Z\n\nSaved in/q1.csv (10 bytes).")
		assert.Equal(t, "a,b\r\n1,2\r\n", w.ReadOpsFile("in/q1.csv"))
		assert.Contains(t, w.call("remote_get", "path", ".empty"), "Saved downloads/empty (0 bytes).")
		assert.Contains(t, w.call("remote_get", "path", ".empty", "save_as", "in/q1.csv"), "a download never overwrites")
		w.ExpectNoCard()
		assert.Len(t, w.Audited("remote.got"), 2)
		private, err := journal.PrivateMaterial(w.DB, 1)
		require.NoError(t, err)
		assert.Equal(t, "the result of remote_list", private)

		w.Say(Bob, DM(Bob), OrderFor("file_read", "path", "in/q1.csv"))
		assert.Contains(t, w.LastInput(), `source="the remote box"`, "the file is marked")
	})
}

func TestWhatCannotBeGotLeavesNoFile(t *testing.T) {
	onEachProtocol(t, func(t *testing.T, w *world) {
		w.site.put("a/report.txt", "half of this comes")
		assert.Contains(t, w.call("remote_get", "path", "a/none.txt"), "box:/a/none.txt: it does not exist")
		assert.Contains(t, w.call("remote_list", "path", "b/c"), "box:/b/c: it does not exist")
		assert.Contains(t, w.call("remote_get", "path", "a"), "is a folder")
		assert.Contains(t, w.call("remote_get", "path", "a/report.txt/x"), "is a file where a folder is needed")
		w.site.once(reading, hangUp)
		assert.Contains(t, w.call("remote_get", "path", "a/report.txt"), "nothing was saved")
		require.NoError(t, os.Truncate(w.site.path("a/report.txt"), download.MaxBytes+1))
		assert.Contains(t, w.call("remote_get", "path", "a/report.txt", "save_as", "downloads/"), "over 100 MiB")
		assert.NoDirExists(t, w.OpsPath("downloads"))
		assert.Empty(t, w.Audited("remote.got"))
	})
}

func TestNoPathLeadsOutOfTheFolder(t *testing.T) {
	inWorld(t, newWebDAV(t, nil), func(t *testing.T, w *world) {
		w.site.put("../outside.txt", "not for the agent")
		w.PutOpsFile("a.txt", "a")
		for path, refusal := range map[string]string{
			"../outside.txt": "outside", "a/../../outside.txt": "outside", `..\outside.txt`: "outside", "%2e%2e/outside.txt": "outside",
			"..%2Foutside.txt": "outside", "%252e%252e/outside.txt": "outside", ".. /outside.txt": "outside", "..;x/outside.txt": "outside", "..%2f100%": "outside",
			"a\r\nDELE b": "line break", "a%0d%0aDELE b": "line break", "a\x00": "control character", strings.Repeat("a/", 33) + "b": "32 parts",
		} {
			assert.Contains(t, w.call("remote_get", "path", path, "save_as", "b.txt"), refusal, path)
			assert.Contains(t, w.call("remote_put", "path", path, "file", "a.txt"), refusal, path)
			w.Wait(Day) // refusals in a row would quarantine the agent
		}
		assert.Zero(t, w.site.loginsTried())
	})
}

func TestSymlinksOnTheServerAreNotFollowed(t *testing.T) {
	for name, s := range map[string]*site{"sftp": newSFTP(t, newKey(t, "ed25519")), "ftps": newFTPS(t, ftpOptions{})} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, s, func(t *testing.T, w *world) {
				s.put("../outside/payroll.txt", "not for the agent")
				require.NoError(t, os.Symlink("../outside", s.path("dir")))
				require.NoError(t, os.Symlink("../outside/payroll.txt", s.path("file")))
				require.NoError(t, syscall.Mkfifo(s.path("pipe"), 0o600))
				assert.Contains(t, w.call("remote_list"), "dir (symlink, not followed)\nfile (symlink, not followed)")
				assert.Contains(t, w.call("remote_list", "path", "dir"), "box:/dir is a symlink")
				assert.Contains(t, w.call("remote_get", "path", "dir/payroll.txt"), "box:/dir is a symlink")
				assert.Contains(t, w.call("remote_get", "path", "file"), "box:/file is a symlink")
				assert.Contains(t, w.call("remote_get", "path", "pipe"), "not listed as a regular file")
				w.Wait(Day)
				assert.Contains(t, w.upload("file", "new", "overwrite", true), "box:/file is a symlink")

				w.upload("later/new.txt", "new")
				require.NoError(t, os.Symlink("../outside", s.path("later")))
				assert.Contains(t, w.press("Approve"), "box:/later is a symlink")
				assert.Equal(t, map[string]string{"../outside/payroll.txt": "not for the agent"}, s.files())
			})
		})
	}
}

func TestALongListingComesInPagesWithEachNameOnce(t *testing.T) {
	onEachProtocol(t, func(t *testing.T, w *world) {
		var want, got []string
		for i := range 300 {
			want = append(want, fmt.Sprintf("%03d-%s", i, strings.Repeat("x", 100)))
			w.site.put(want[i], "")
		}
		w.site.put(`back\slash`, "")
		var pages int
		for after, more := "", true; more; pages++ {
			page := w.call("remote_list", "after", after)
			got = append(got, regexp.MustCompile(`(?m)^\d+-x+`).FindAllString(page, -1)...)
			assert.Contains(t, page, "[Left out: 1 name that")
			_, after, more = strings.Cut(page, "after set to ")
			after, _, _ = strings.Cut(after, "]")
		}
		assert.Equal(t, want, got)
		assert.Equal(t, 3, pages)
	})
}

func TestADownloadKeepsToTheRulesForFileWrite(t *testing.T) {
	inWorld(t, newWebDAV(t, nil), func(t *testing.T, w *world) {
		w.site.put("a.txt", "a")
		w.ChangeSettings(func(s *instance.Settings) {
			s.Rules = []approvals.Condition{
				{Tool: "file_write", Path: []string{"locked/**"}, Rule: approvals.Deny},
				{Tool: "file_write", Path: []string{"asked/**"}, Rule: approvals.Approve},
			}
		})
		assert.Contains(t, w.call("remote_get", "path", "a.txt", "save_as", "locked/a.txt"), "denied")
		assert.Contains(t, w.call("remote_get", "path", "a.txt", "save_as", "../a.txt"), "outside the workspace")
		w.call("remote_get", "path", "a.txt", "save_as", "asked/a.txt")
		assert.Contains(t, w.Card(Alice).Text, "Download box:/a.txt as asked/a.txt")
		assert.Zero(t, w.site.loginsTried())
		assert.Contains(t, w.press("Approve"), "Saved asked/a.txt")

		w.ConfigureOps(func(a *agent.Agent) { a.StrictTaint = true })
		w.call("remote_list")
		assert.Contains(t, w.Card(Alice).Text, "List box:/")
		w.ConfigureOps(func(a *agent.Agent) { a.Tools = []string{"remote:box", "remote"} })
		assert.Contains(t, w.call("remote_get", "path", "a.txt"), "needs the toolset files")
	})
}

func TestADownloadCanBeUndone(t *testing.T) {
	inWorld(t, newWebDAV(t, nil), func(t *testing.T, w *world) {
		w.site.put("a.txt", "a")
		w.call("remote_get", "path", "a.txt")
		require.FileExists(t, w.OpsPath("downloads/a.txt"))
		w.Say(Alice, DM(Alice), "/undo r1")
		for _, card := range w.WithButton(DM(Alice), "Approve") {
			w.Press(Alice, card, "Approve")
		}
		assert.NoFileExists(t, w.OpsPath("downloads/a.txt"), w.Transcript(DM(Alice)))
	})
}

func TestADownloadInADirectChatIsPrivate(t *testing.T) {
	inWorld(t, newWebDAV(t, nil), func(t *testing.T, w *world) {
		w.site.put("pay.txt", "4,200")
		for given, want := range map[string]string{"": "pay.txt", "in/a.txt": "in/a.txt", "uploads/private/b.txt": "b.txt", "uploads/private/../c.txt": "uploads/c.txt"} {
			w.Say(Carol, DM(Carol), OrderFor("remote_get", "remote", "box", "path", "pay.txt", "save_as", given))
			assert.Contains(t, w.LastInput(), "Saved uploads/private/"+want)
			assert.Contains(t, w.Say(Carol, DM(Carol), OrderFor("file_read", "path", "uploads/private/"+want)), "4,200")
			assert.NotContains(t, w.Say(Bob, DM(Bob), OrderFor("file_read", "path", "uploads/private/"+want)), "4,200")
		}
	})
}

func TestAnAgentHasOnlyItsOwnRemotes(t *testing.T) {
	inWorld(t, newWebDAV(t, nil), func(t *testing.T, w *world) {
		w.Say(Carol, DM(Carol), OrderFor("remote_list", "remote", "other"))
		assert.Contains(t, w.LastInput(), `this agent has no remote "other"`)
		assert.Contains(t, w.LatestRequest().Messages[0].Content, "Your remotes: box (WebDAV).")
		assert.Subset(t, w.Offered(), []string{"remote_list", "remote_get", "remote_put"})
		assert.NotContains(t, w.Offered(), "remote_share")
		assert.Contains(t, w.call("remote_share", "path", "a.txt", "user", "dave"), "not a Nextcloud")

		w.upload("a.txt", "a")
		w.ConfigureOps(func(a *agent.Agent) { a.Tools = []string{"files", "remote:other", "remote"} })
		assert.Contains(t, w.press("Approve"), `this agent has no remote "box"`)
		assert.Empty(t, w.site.files())
	})
}

func TestNoSymlinkLeadsADownloadOutOfADirectChat(t *testing.T) {
	inWorld(t, newWebDAV(t, nil), func(t *testing.T, w *world) {
		w.site.put("pay.txt", "4,200")
		w.PutOpsFile("reports/2027/a.txt", "")
		require.NoError(t, os.Symlink("reports/2027", w.OpsPath("latest")))
		w.Say(Carol, DM(Carol), OrderFor("remote_get", "remote", "box", "path", "pay.txt", "save_as", "latest/../../pay.txt"))
		assert.NoFileExists(t, w.OpsPath("pay.txt"))
		assert.Contains(t, w.LastInput(), "in a direct chat")
	})
}

// A Mac writes an umlaut as two characters, and a model as one. They look the same.
func TestANameIsFoundInEitherUnicodeForm(t *testing.T) {
	onEachProtocol(t, func(t *testing.T, w *world) {
		const composed, decomposed = "B\u00fcro/M\u00e4rz.txt", "Bu\u0308ro/Ma\u0308rz.txt"
		for i, c := range []struct{ stored, given string }{{decomposed, composed}, {composed, decomposed}} {
			stored, given := fmt.Sprint(i, c.stored), fmt.Sprint(i, c.given)
			w.site.put(stored, "old")
			assert.Contains(t, w.call("remote_list", "path", path.Dir(given)), "rz.txt (3 bytes")
			assert.Contains(t, w.call("remote_get", "path", given, "save_as", fmt.Sprint(i)), "Saved")
			require.Contains(t, w.upload(given, "new"), "exists; use another path")
			w.upload(given, "new", "overwrite", true)
			w.press("Approve")
			w.call("remote_put", "file", given, "path", path.Dir(given)+"/more/b.txt")
			w.press("Approve")
			assert.Subset(t, w.site.files(), map[string]string{stored: "new", path.Dir(stored) + "/more/b.txt": "new"})
		}
		assert.Len(t, w.site.files(), 4)
	})
}
