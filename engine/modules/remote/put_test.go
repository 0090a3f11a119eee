package remote_test

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/engine/internal/download"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/modules/remote"
)

func TestAnUploadNeedsACardAndOverwritesOnlyIfThatSaysSo(t *testing.T) {
	onEachProtocol(t, func(t *testing.T, w *world) {
		const name = "2027/Q1 #1/Über 100%.md"
		first := strings.Repeat("first\n", 100_000)
		w.upload(name, first)
		card := w.Card(Alice).Text
		assert.Contains(t, card, "Upload "+name+" (600000 bytes) to box:/"+name)
		assert.Contains(t, card, "a new file on 127.0.0.1, and replaces nothing")
		assert.Contains(t, card, "creates the folder 2027/Q1 #1")
		assert.NoDirExists(t, w.site.path("2027"))
		assert.Contains(t, w.press("Approve"), "Uploaded "+name)
		require.True(t, first == w.site.files()[name])
		assert.Contains(t, string(w.Audited("remote.put")[0].Detail), fmt.Sprintf("%x", sha256.Sum256([]byte(first))))

		assert.Contains(t, w.upload(name, ""), "exists; use another path, or set overwrite")
		assert.Contains(t, w.call("remote_put", "file", name, "path", "2027", "overwrite", true), "is a folder")
		w.ExpectNoCard()
		w.upload(name, "", "overwrite", true)
		assert.Contains(t, w.Card(Alice).Text, "Overwrite box:/"+name+" with "+name+" (0 bytes)")
		assert.Contains(t, w.Card(Alice).Text, "It replaces the file on 127.0.0.1 (600000 bytes, changed ")
		assert.Contains(t, w.press("Approve"), "It replaced the file")
		w.call("remote_put", "file", name, "path", "2027/")
		w.press("Approve")
		assert.Equal(t, map[string]string{name: "", "2027/Über 100%.md": ""}, w.site.files())
	})
}

func TestATargetThatAppearsOrChangesIsKept(t *testing.T) {
	onEachProtocol(t, func(t *testing.T, w *world) {
		want := map[string]string{}
		for _, existed := range []bool{false, true} {
			for _, duringUpload := range []bool{false, true} {
				name := fmt.Sprint(existed, duringUpload)
				if existed {
					w.site.put(name, "old")
				}
				w.upload(name, "ours", "overwrite", true)
				colleague := func() bool { w.site.put(name, "a colleague's"); return false }
				if want[name] = "a colleague's"; duringUpload {
					w.site.once(writing, colleague)
				} else {
					colleague()
				}
				assert.Contains(t, w.press("Approve"), "nothing was uploaded: box:/"+name+": it has appeared or changed")
			}
		}
		assert.Equal(t, want, w.site.files())
		assert.Empty(t, w.Audited("remote.put"))
	})
}

func TestOnlyTheApprovedBytesLeave(t *testing.T) {
	onEachProtocol(t, func(t *testing.T, w *world) {
		w.upload("a.txt", "approved")
		w.PutOpsFile("a.txt", "replaced")
		assert.Contains(t, w.press("Approve"), "a.txt has changed since the call was made")
		assert.Empty(t, w.site.files())

		approved := strings.Repeat("a", 8<<20) // more than the connection's buffers take
		w.upload("b.txt", approved)
		path := w.OpsPath("b.txt")
		w.site.once(writing, func() bool { return os.WriteFile(path, bytes.Repeat([]byte("b"), len(approved)), 0o600) != nil })
		assert.Contains(t, w.press("Approve"), "Uploaded")
		assert.True(t, approved == w.site.files()["b.txt"])
	})
}

func TestALostConnectionLeavesNoHalfFileAndIsUnknownAtTheLastStep(t *testing.T) {
	onEachProtocol(t, func(t *testing.T, w *world) {
		w.site.put("a.txt", "old")
		w.upload("a.txt", "new and longer", "overwrite", true)
		w.site.once(writing, hangUp)
		assert.Contains(t, w.press("Approve"), "nothing was uploaded")
		assert.Equal(t, approvals.Failed, w.Proposal("p1").State)
		assert.Equal(t, map[string]string{"a.txt": "old"}, w.site.files())

		w.upload("b.txt", "whole")
		w.site.once(decided, hangUp)
		w.press("Approve")
		assert.Equal(t, approvals.Unknown, w.Proposal("p2").State)
		assert.Equal(t, map[string]string{"a.txt": "old", "b.txt": "whole"}, w.site.files())
	})
}

func TestAnApprovedUploadGoesToNoOtherServer(t *testing.T) {
	other := newWebDAV(t, nil)
	inWorld(t, newWebDAV(t, nil), func(t *testing.T, w *world) {
		for i, change := range []func(*remote.Remote){
			func(r *remote.Remote) { *r = other.config }, func(r *remote.Remote) { r.URL += "/.." }, func(r *remote.Remote) { r.User = "admin" },
		} {
			w.configure(func(*remote.Remote) {})
			w.upload(fmt.Sprint(i, ".txt"), "a")
			w.configure(change)
			assert.Contains(t, w.press("Approve"), "address or account has changed")
		}
		assert.Empty(t, w.site.files())
		assert.Zero(t, other.loginsTried())
	})
}

func TestAlwaysAllowCoversOnlyNewFilesBetweenTwoFolders(t *testing.T) {
	other := newWebDAV(t, nil)
	inWorld(t, newWebDAV(t, nil), func(t *testing.T, w *world) {
		w.upload("out/a.txt", "a")
		assert.Contains(t, w.Card(Alice).Text, "every upload of a new file from out/ to box:/out by ops")
		w.press("Always allow")
		assert.Contains(t, w.upload("out/b.txt", "b"), "Uploaded")
		needsCard := func(args ...any) {
			t.Helper()
			assert.Contains(t, w.call("remote_put", args...), "Staged")
			w.press("Reject")
		}
		w.PutOpsFile("notes.txt", "n")
		needsCard("file", "out/b.txt", "path", "out/a.txt", "overwrite", true)
		needsCard("file", "out/b.txt", "path", "out/deeper/")
		needsCard("file", "notes.txt", "path", "out/")
		w.Wait(Day)
		w.configure(func(r *remote.Remote) { *r = other.config })
		needsCard("file", "out/b.txt", "path", "out/")
	})
}

func TestAMarkedFileNeedsACardWhateverThePolicy(t *testing.T) {
	inWorld(t, newWebDAV(t, nil), func(t *testing.T, w *world) {
		w.site.put("in.txt", "from outside")
		w.callAs(Bob, "remote_get", "path", "in.txt")
		require.NoError(t, os.Rename(w.OpsPath("downloads/in.txt"), w.OpsPath("moved.txt")))
		w.PutOpsFile("uploads/sent.txt", "from a chat")
		w.SetPolicy("remote_put", approvals.Auto)
		assert.Contains(t, w.upload("own.txt", "ours"), "Uploaded")
		for file, source := range map[string]string{"moved.txt": "the remote box", "uploads/sent.txt": "an upload"} {
			w.call("remote_put", "file", file)
			assert.Regexp(t, "outside text: .*"+source, w.Card(Alice).Text)
			assert.Empty(t, w.WithButton(DM(Alice), "Always allow"))
			w.press("Reject")
		}
	})
}

func TestAPrivateFileLeavesOnlyFromItsChatAndWithAWarning(t *testing.T) {
	inWorld(t, newWebDAV(t, nil), func(t *testing.T, w *world) {
		w.SetPolicy("remote_put", approvals.Auto)
		w.SendPayslip(DM("dora"), "keep this")
		assert.Contains(t, w.call("remote_put", "file", PayslipPath), "is not in the workspace")
		w.DoraSays(OrderFor("remote_put", "remote", "box", "file", PayslipPath))
		assert.Contains(t, w.Card(Alice).Text, "This is a private file")
		w.press("Approve")
		assert.Contains(t, w.site.files(), "payslip.txt")
	})
}

func TestOnlyARegularWorkspaceFileIsUploaded(t *testing.T) {
	inWorld(t, newWebDAV(t, nil), func(t *testing.T, w *world) {
		w.PutOpsFile("dir/large", "")
		w.PutFile("outside.txt", "not for the agent")
		require.NoError(t, os.Truncate(w.OpsPath("dir/large"), download.MaxBytes+1))
		require.NoError(t, os.Symlink("../../outside.txt", w.OpsPath("link")))
		require.NoError(t, os.Link(w.OpsPath("../../outside.txt"), w.OpsPath("hard")))
		require.NoError(t, syscall.Mkfifo(w.OpsPath("pipe"), 0o600))
		for file, refusal := range map[string]string{
			"link": "outside the workspace", "../../outside.txt": "outside the workspace", "hard": "hard link", "pipe": "pipe",
			"dir": "is a folder", "none": "not in the workspace", "dir/large": "over 100 MiB",
		} {
			assert.Contains(t, w.call("remote_put", "file", file, "path", "a"), refusal)
		}
		assert.Zero(t, w.site.loginsTried())
	})
}

func zipped(content string) string {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for _, each := range []string{"harmless", strings.Repeat(content, 3)} {
		member, _ := archive.Create(fmt.Sprint(len(each), ".xml"))
		fmt.Fprint(member, each)
	}
	archive.Close()
	return out.String()
}

func gzipped(content string) string {
	var out bytes.Buffer
	packer := gzip.NewWriter(&out)
	fmt.Fprint(packer, strings.Repeat(content, 3))
	packer.Close()
	return out.String()
}

func TestNoSecretOrDecoyIsUploaded(t *testing.T) {
	inWorld(t, newWebDAV(t, nil), func(t *testing.T, w *world) {
		for name, content := range map[string]string{
			"plain": "token: " + Secret, "encoded": base64.StdEncoding.EncodeToString([]byte(Secret)), "a.docx": zipped(Secret), "a.gz": gzipped(Secret),
			"across two windows": strings.Repeat(" ", 2<<20-5) + Secret,
		} {
			assert.Contains(t, w.upload(name, content), "holds one of this instance's secrets", name)
		}
		assert.False(t, w.OpsIsQuarantined())
		w.upload("backup.zip", zipped(w.PlantedDecoy()))
		assert.True(t, w.OpsIsQuarantined())
		assert.Zero(t, w.site.loginsTried())
	})
}

func TestAnAddressThatHoldsASecretStillBindsACard(t *testing.T) {
	inWorld(t, newWebDAV(t, nil), func(t *testing.T, w *world) {
		w.DB.Secrets.Add("127.0.0.1")
		w.upload("a.txt", "a")
		assert.Contains(t, w.press("Approve"), "Uploaded")
	})
}
