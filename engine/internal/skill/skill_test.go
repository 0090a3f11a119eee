package skill

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"countersign/approvals"
)

func TestParseTakesFilesAsPeopleWriteThem(t *testing.T) {
	deny := Limits{"shell": approvals.Deny}
	for front, want := range map[string]Skill{
		"name: ship\ndescription: Use when: it's #1":                              {Description: "Use when: it's #1"},
		"Description: one\n  two\nlicense: MIT\nallowed-tools: shell":             {Description: "one two"},
		"description: >\n  one\n  two\nmetadata: {author: x, version: 1.0}":       {Description: "one two"},
		"description: 'a'\nmetadata:\n  policy: shell = DENY, shell=approve":      {Description: "a", Limits: deny},
		"description:\n  Use when: one\n\n  two\npolicy: shell=deny":              {Description: "Use when: one two", Limits: deny},
		"description: |-\n  one: a\n\n  two":                                      {Description: "one: a two"},
		"description: a\nargument-hint: [issue] [format]\nwhen_to_use: If: asked": {Description: "a"},
		"description: a\npolicy:\n  shell: deny":                                  {Description: "a", Limits: deny},
		"description: a\npolicy: shell=deny\nmetadata: {policy: shell=approve}":   {Description: "a", Limits: deny},
	} {
		s, err := Parse("ship", "\n---\n"+front+"\n---\nDo it.\n---\nMore.\n")
		require.NoError(t, err, front)
		assert.Equal(t, want.Description, s.Description)
		assert.Equal(t, want.Limits.String(), s.Limits.String())
		assert.Equal(t, "Do it.\n---\nMore.", s.Body)
	}
}

func TestParseNamesWhatIsWrong(t *testing.T) {
	wrap := func(front string) string { return "---\n" + front + "\n---\nDo it." }
	for text, cause := range map[string]string{
		"Do it.":                                            "no front matter",
		"---\ndescription: a\n---\n":                        "no instructions",
		wrap("name: ship"):                                  "needs a description",
		wrap("name: other\ndescription: a"):                 "make them the same",
		wrap("description: a\nDescription: b"):              "description is given twice",
		wrap("description: a\nname: ship\nName: other"):     "name is given twice",
		wrap("description: a\nlicense: [x"):                 "not valid",
		wrap("description: a\npolcy: shell=deny"):           "go under policy",
		wrap("description: a\nmetadata: {limits: x}"):       "go under policy",
		wrap("description: a\n  policy: shell=deny"):        "indented below description",
		wrap("description: a\npolicy: shell"):               "must read like",
		wrap("description: a\npolicy: [shell]"):             "must read like",
		wrap("description: a\npolicy: {shell: auto}"):       "can only tighten",
		wrap("description: a") + strings.Repeat("x", 1<<15): "shorten it",
	} {
		_, err := Parse("ship", text)
		assert.ErrorContains(t, err, cause)
	}
	for _, name := range []string{"", "..", "a/b", "Ship", "a--b", "-a", strings.Repeat("a", 65)} {
		assert.Error(t, CheckName(name), name)
	}
}

func TestNoTextInADraftCanChangeItsLimits(t *testing.T) {
	text := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"\n", "---", "policy: ", "shell=approve", `"`, "'", "#", " ", "description: ", "é", `\`}), 0, 60),
		func(parts []string) string { return "a" + strings.Join(parts, "") })
	rapid.Check(t, func(t *rapid.T) {
		d := Submission{Name: "ship", Description: text.Draw(t, "description"), Steps: []string{text.Draw(t, "step")}, Policy: Limits{"file_*": approvals.ApproveTwo}}
		s, err := d.Skill()
		require.NoError(t, err)
		assert.Equal(t, d.Policy, s.Limits)
		assert.Equal(t, strings.Join(strings.Fields(d.Description), " "), s.Description)
	})
}

func TestAssetsDoNotCrowdOutASkillsReferences(t *testing.T) {
	shelf := Library{Dir: t.TempDir()}
	files := map[string]string{fileName: "\ufeff---\r\ndescription: a\r\npolicy: shell=deny\r\n---\r\nDo it.\r\n", "references/tags.md": "v1", ".git/config": "x"}
	for i := range mostListed + 10 {
		files[fmt.Sprintf("assets/%03d.xml", i)] = "asset"
	}
	for path, text := range files {
		path = filepath.Join(shelf.Dir, "ship", path)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	}
	s := shelf.List(nil)[0]
	require.Empty(t, s.Problem)
	assert.Equal(t, "shell=deny", s.Limits.String())
	assert.Regexp(t, `^references/tags.md, assets/000.xml, .*048.xml, and 11 more$`, s.FileList())
	for path, want := range map[string]string{"./references/tags.md": "v1", "assets/059.xml": "asset"} {
		text, err := s.File(path)
		require.NoError(t, err)
		assert.Equal(t, want, text)
	}
	_, err := s.File(".git/config")
	assert.ErrorContains(t, err, "has no file")
}
