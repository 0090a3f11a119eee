package sql_test

import (
	"io/fs"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/instance"
	. "countersign/engine/internal/enginetest"
)

func TestRowsAreSavedAsASafeCSV(t *testing.T) {
	inShop(t, func(t *testing.T, s shop) {
		s.change("data/shop.db", "UPDATE orders SET note = '"+Secret+"'")
		s.query("SELECT 1") // saving stays free after foreign text
		told := s.query(`SELECT -5 AS "=cmd", '-1.5e3' AS b, '-1+1' AS c, NULL AS d, '' AS e, 'é,"' AS f, x'00ff' AS g, note FROM orders LIMIT 1`, "save_as", "out/a.csv")
		assert.Contains(t, told, "Saved out/a.csv")
		assert.Contains(t, told, "1 row. An apostrophe keeps 2 values from running as a formula. A credential is masked in 1 value.")
		assert.Equal(t, "\ufeff'=cmd,b,c,d,e,f,g,note\r\n"+`-5,"-1.5e3","'-1+1",,"","é,""",\x00ff,"[secret]"`+"\r\n", s.ReadOpsFile("out/a.csv"))

		assert.Contains(t, s.query("SELECT 2", "save_as", "out/a.csv"), "never overwrites")
		s.Say(Bob, DM(Bob), OrderFor("file_read", "path", "out/a.csv"))
		assert.Contains(t, s.LastInput(), "<untrusted-", "the file is foreign")
		s.Say(Alice, DM(Alice), "/undo r2")
		assert.NoFileExists(t, s.OpsPath("out/a.csv"))
	})
}

func TestAFileHasAllRowsOrIsNotSaved(t *testing.T) {
	inShop(t, func(t *testing.T, s shop) {
		assert.Contains(t, s.query(endless+"SELECT i FROM n LIMIT 5000", "save_as", "all.csv"), "5000 rows")
		assert.Contains(t, s.query(endless+"SELECT json(iif(i < 500, i, '{')) FROM n", "save_as", "a.csv"), "nothing was saved: malformed JSON")
		assert.Contains(t, s.query("SELECT 1", "save_as", "a.csv", "limit", 5), "takes all rows")
		assert.Contains(t, s.query("SELECT 1", "save_as", "run.sh"), "must name a CSV file")
		assert.Contains(t, s.query("SELECT 1", "save_as", "../a.csv"), "outside the workspace")
		s.ConfigureOps(func(a *agent.Agent) { a.Tools = []string{"sql:shop", "sql"} })
		assert.Contains(t, s.query("SELECT 1", "save_as", "a.csv"), "needs the toolset files")
		assert.NoFileExists(t, s.OpsPath("a.csv"))
	})
}

func TestSavingKeepsToTheRulesForFileWrite(t *testing.T) {
	inShop(t, func(t *testing.T, s shop) {
		s.ChangeSettings(func(settings *instance.Settings) {
			settings.Rules = []approvals.Condition{{Tool: "file_*", Path: []string{"no/**"}, Rule: approvals.Deny}}
		})
		assert.Regexp(t, "denied, because .*file_write", s.query("SELECT 1", "save_as", "no/a.csv"))
		s.SetPolicy("file_write", approvals.Approve)
		assert.Contains(t, s.query("SELECT 1"), "[1]")
		s.query("SELECT 1", "save_as", "a.csv")
		assert.NoFileExists(t, s.OpsPath("a.csv"))
		t.Log(s.Card(Alice).Text)
		assert.Contains(t, s.Card(Alice).Text, "Read the database shop and save the rows as a.csv")
		s.Press(Alice, s.Card(Alice), "Approve")
		assert.FileExists(t, s.OpsPath("a.csv"))
	})
}

func TestWhatIsSavedInADirectChatStaysPrivate(t *testing.T) {
	inShop(t, func(t *testing.T, s shop) {
		for _, name := range []string{"reports/a.csv", "uploads/private/b.csv", "uploads/private/../../c.csv"} {
			s.Say(Bob, DM(Bob), OrderFor("sql_query", "database", "shop", "sql", "SELECT 'mine'", "save_as", name))
			assert.Contains(t, s.LastInput(), "Saved uploads/private/")
		}
		s.Say(Bob, DM(Bob), OrderFor("file_read", "path", "uploads/private/reports/a.csv"))
		assert.Contains(t, s.LastInput(), "mine")
		require.NoError(t, filepath.WalkDir(s.OpsPath(""), func(path string, _ fs.DirEntry, err error) error {
			assert.NotEqual(t, ".csv", filepath.Ext(path))
			return err
		}))
	})
}
