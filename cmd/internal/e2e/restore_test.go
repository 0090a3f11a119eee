package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/model/modeltest"
)

func (in *instance) link(name, target string) {
	in.t.Helper()
	require.NoError(in.t, os.MkdirAll(filepath.Dir(in.path(name)), 0o700))
	require.NoError(in.t, os.Symlink(target, in.path(name)))
}

// moveByBackup takes the instance to a new machine, with nothing but a backup.
func (in *instance) moveByBackup() {
	in.t.Helper()
	file := filepath.Join(in.t.TempDir(), "backup.age")
	in.env = append(in.env, backupPassphrase)
	in.cli("backup", file)
	in.loseTheDisk(backupPassphrase)
	in.cli("restore", file)
}

func TestASkillThatIsALinkComesBack(t *testing.T) {
	in, outside := newInstance(t), t.TempDir()
	skill := func(name string) string {
		return "---\nname: " + name + "\ndescription: Use it.\n---\nDo " + name + ".\n"
	}
	for _, name := range []string{"absolute", "relative", "own"} {
		in.writeFile("library/"+name+"/SKILL.md", skill(name))
	}
	require.NoError(t, os.WriteFile(outside+"/SKILL.md", []byte(skill("outside")), 0o600))
	in.link("skills/absolute", in.path("library/absolute"))
	in.link("skills/relative", "../library/relative")
	in.link("skills/outside", outside)
	in.link("agents/ops/skills/own", in.path("library/own"))
	before := in.cli("skills", "list")
	require.NotContains(t, before, "Left out")

	in.moveByBackup()
	require.NoError(t, os.RemoveAll(outside))
	assert.Equal(t, before, in.cli("skills", "list"))
	in.writeFile("library/own/SKILL.md", skill("own")+"And more.\n")
	assert.Contains(t, in.cli("skills", "show", "ops/own"), "And more.", "it is still a link")
}

func TestASharedWorkspaceKeepsItsMarksAcrossARestore(t *testing.T) {
	for name, share := range map[string]func(*instance){
		"a relative link":  func(in *instance) { in.link("agents/qa/workspace", "../ops/workspace") },
		"an absolute link": func(in *instance) { in.link("agents/qa/workspace", in.path("agents/ops/workspace")) },
		"a folder outside": func(in *instance) {
			outside := in.t.TempDir()
			in.link("agents/ops/workspace", outside)
			in.link("agents/qa/workspace", outside)
		},
	} {
		t.Run(name, func(t *testing.T) {
			in := newInstance(t, withAgent("qa"), withConfig("policy", set("web_fetch", "auto"), set("file_write", "auto")))
			share(in)
			require.NoError(t, os.MkdirAll(in.path("agents/ops/workspace"), 0o700))
			in.model.Respond(modeltest.Sequence(
				modeltest.CallTool("web_fetch", map[string]string{"url": in.target.URL}),
				modeltest.CallTool("file_write", map[string]string{"path": "page.md", "content": targetAnswer}),
				modeltest.Say("Saved.")))
			in.start()
			in.finishTask("ops", "save "+in.target.URL)
			in.stop()

			in.moveByBackup()
			in.cli("resume")
			in.model.Respond(modeltest.Sequence(modeltest.CallTool("file_read", map[string]string{"path": "page.md"}), modeltest.Say("Read.")))
			in.start()
			in.finishTask("qa", "read the page")
			requests := in.model.Requests()
			assert.Regexp(t, `(?s)<untrusted-.*`+targetAnswer, requests[len(requests)-1].Last().Content)
		})
	}
}

func (in *instance) finishTask(agent, text string) {
	in.t.Helper()
	id := strings.TrimSpace(in.cli("task", "add", agent, text))
	waitFor(in.t, "the task "+text, func() bool { return in.task(id).Status == "done" })
}

func TestARestoreLeavesTheOtherBackupsWhereTheyAre(t *testing.T) {
	in := newInstance(t, withConfig("backup", set("every", "1s"), set("dir", "kept/daily"), "keep = 1000"))
	in.start()
	waitFor(t, "two backups", func() bool { return len(in.audited("backup.made")) > 1 })
	in.stop()
	before, err := filepath.Glob(in.path("kept/daily/auto-*.age"))
	require.NoError(t, err)

	in.cli("restore", "--force", before[0])
	after, err := filepath.Glob(in.path("kept/daily/auto-*.age"))
	require.NoError(t, err)
	assert.Equal(t, before, after)
}
