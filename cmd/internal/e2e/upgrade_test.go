package e2e

import (
	"archive/zip"
	"bytes"
	"context"
	"database/sql/driver"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"modernc.org/sqlite"

	"countersign/cmd/internal/app"
	"countersign/engine/model/modeltest"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/scrub"
	"countersign/store/storetest"
)

const (
	fixtureJobs   = 45
	fixtureSecret = "the fixture's made-up secret"
	// dieVariable makes the test binary a later release that is killed while it migrates that database.
	dieVariable = "E2E_DIE_MIGRATING"
)

var writeFixture = flag.Bool("write-fixture", false, "write the fixture home of the current format, and its backup")

func init() {
	path := os.Getenv(dieVariable)
	if path == "" {
		return
	}
	sqlite.MustRegisterScalarFunction("die", 0, func(*sqlite.FunctionContext, []driver.Value) (driver.Value, error) {
		return nil, syscall.Kill(os.Getpid(), syscall.SIGKILL)
	})
	// The ballast spills uncommitted pages to the disk.
	err := migrate(path, `DELETE FROM tasks; DELETE FROM proposals; CREATE TABLE ballast AS SELECT zeroblob(8000000); SELECT die();`)
	fmt.Println("not killed:", err)
	os.Exit(1)
}

// migrate opens a database as a release would that has one more migration of the audit's.
func migrate(path, script string) error {
	later := fstest.MapFS{}
	files, err := fs.Glob(audit.Schema, "migrations/*.sql")
	for _, name := range files {
		text, _ := audit.Schema.ReadFile(name) // it has just been listed
		later[name] = &fstest.MapFile{Data: text}
	}
	if err != nil {
		return err
	}
	later[fmt.Sprintf("migrations/%04d_later.sql", len(files)+1)] = &fstest.MapFile{Data: []byte(script)}
	schemas := app.Schemas(nil)
	schemas[0] = later
	db, err := store.Open(context.Background(), path, scrub.New(), schemas...)
	if err != nil {
		return err
	}
	return db.Close()
}

func fixtureOf(format int, ending string) string {
	return fmt.Sprintf("testdata/home-%d.%s", format, ending)
}

func TestWriteFixture(t *testing.T) {
	if !*writeFixture {
		t.Skip("it runs only with -write-fixture")
	}
	in := newInstance(t, withConfig("policy", set("file_write", "approve")), withConfig("approvals", set("expire_after", "3650d")))
	in.setSecret("fixture", fixtureSecret)
	for i := range fixtureJobs {
		in.writeFile(fmt.Sprintf("tasks/job-%02d.md", i), fmt.Sprintf("---\nschedule: \"%d 3 29 2 *\"\ncatch_up: false\n---\nDo job %d.\n", i, i))
	}
	in.model.Respond(modeltest.Sequence(modeltest.CallTool("file_write", map[string]string{"path": "notes.md", "content": "approved"}), modeltest.Say(saysWaiting)))
	in.start()
	in.cli("memory", "set", "ops", "colour", "The door is green.")
	in.carol.telegram().say("/delegate ops write the notes")
	in.carol.telegram().waitForText(saysWaiting)
	in.waitForCards()
	in.stop()
	assert.Len(t, cliJSON[[]task](in, "task", "list"), fixtureJobs+1)

	// A later test must not fall back to this one's model server, whose port may be another's by then.
	db, err := store.Open(t.Context(), in.path("countersign.db"), scrub.New(), app.Schemas(nil)...)
	require.NoError(t, err)
	storetest.Write(t, db, func(tx *store.Tx) error { return tx.Exec(`DELETE FROM agent_models`) })
	require.NoError(t, db.Close())

	var zipped bytes.Buffer
	w, format := zip.NewWriter(&zipped), store.Format
	require.NoError(t, w.AddFS(os.DirFS(in.home)))
	require.NoError(t, w.Close())
	require.NoError(t, os.MkdirAll("testdata", 0o755))
	require.NoError(t, os.WriteFile(fixtureOf(format, "zip"), zipped.Bytes(), 0o644))
	require.NoError(t, os.RemoveAll(fixtureOf(format, "age")))
	in.env = append(in.env, backupPassphrase)
	in.cli("backup", fixtureOf(format, "age"))
}

func (in *instance) unpackFixture(format int) {
	in.emigrate()
	fixture, err := zip.OpenReader(fixtureOf(format, "zip"))
	require.NoError(in.t, err, "docs/internals/testing.md says how to write it")
	defer fixture.Close()
	require.NoError(in.t, os.CopyFS(in.home, fixture))
	require.NoError(in.t, exec.Command("chmod", "-R", "go=", in.home).Run())
}

// holdsFixture reads the home by its own settings, before it is given this test's servers.
func (in *instance) holdsFixture() {
	in.t.Helper()
	assert.Len(in.t, cliJSON[[]task](in, "task", "list"), fixtureJobs+1)
	assert.Equal(in.t, "pending", in.proposal("p1").State)
	assert.Contains(in.t, in.cli("memory", "list", "--search", "doors"), "The door is green.")
	assert.Contains(in.t, in.cli("audit", "verify"), "The audit is intact")
	in.writeFile("rocketchat.token", in.rc.Token)
	in.configure()
}

func (in *instance) worksWithFixture() {
	in.start()
	in.cli("approvals", "approve", "p1")
	waitFor(in.t, "the task to end", func() bool { return in.task(fmt.Sprint("t", fixtureJobs+1)).Status == "done" })
	assert.Equal(in.t, "approved", in.readFile("agents/ops/workspace/notes.md"))
	assert.Regexp(in.t, `(?s)gave ops a task.* for approval.*The operator approved it.*It ran.* is done`, in.cli("history", "show", "p1"), "a job that spans the upgrade")
	assert.Contains(in.t, in.cli("history", "list", "--agent", "ops", "--search", "p1"), "1 card; the operator approved 1.")
	in.carol.telegram().say("/agents") // a new server starts with the update id that the fixture has seen
	in.carol.telegram().say("is it " + fixtureSecret)
	assert.NotContains(in.t, in.carol.telegram().waitForText("Re: is it").Text, fixtureSecret, "the vault opened, so its secret is masked")
}

func TestEveryFormatsHomeAndBackupStillWork(t *testing.T) {
	t.Parallel()
	for i := range store.Format {
		t.Run(fixtureOf(i+1, "zip"), func(t *testing.T) {
			in := newInstance(t)
			in.unpackFixture(i + 1)
			in.holdsFixture()
			in.worksWithFixture()
			assert.Regexp(t, `(?s)upgrade +ok.*database:integrity +ok.*vault:file +ok`, in.cli("upgrade", "--check"))
		})
		t.Run(fixtureOf(i+1, "age"), func(t *testing.T) {
			in := newInstance(t)
			in.emigrate(backupPassphrase, "COUNTERSIGN_SECRET_BACKEND=file")
			in.cli("restore", fixtureOf(i+1, "age"))
			in.holdsFixture()
			in.cli("resume")
			in.worksWithFixture()
		})
	}
}

// A fixture that opens may still lack a table, if a migration was edited instead of added.
func TestTheFixtureHasTheTablesOfANewHome(t *testing.T) {
	in := newInstance(t)
	tables := func() []string {
		db, err := store.OpenReadOnly(in.path("countersign.db"), scrub.New())
		require.NoError(t, err)
		defer db.Close()
		all, err := store.Values[string](db, `SELECT sql FROM sqlite_schema WHERE sql IS NOT NULL ORDER BY name`)
		require.NoError(t, err)
		return all
	}
	in.cli("grants", "list") // makes the database
	fresh := tables()
	in.unpackFixture(store.Format)
	assert.Equal(t, fresh, tables(), "see docs/internals/testing.md")
}

func TestAKillInMidMigrationLosesNothingAndLeavesACopy(t *testing.T) {
	in, format := newInstance(t), 1
	in.unpackFixture(format)
	database, kept := in.path("countersign.db"), filepath.Join(in.home, "backups", fmt.Sprintf("format-%d.db", format))

	later := exec.Command(os.Args[0])
	later.Env = []string{dieVariable + "=" + database}
	out, err := later.CombinedOutput()
	require.ErrorContains(t, err, "killed", string(out))
	assert.Greater(t, len(in.readFile("countersign.db-wal")), 1<<20, "the migration had begun to write")
	assert.FileExists(t, kept)
	interrupted, _, err := app.FormatOf(database, nil)
	require.NoError(t, err)
	assert.Equal(t, format, interrupted)

	// This copy is the one to go back to, so nothing else may migrate the home first.
	err = migrate(database, `ALTER TABLE tasks ADD COLUMN later TEXT`)
	require.NoError(t, err)
	assert.Contains(t, in.cliError("status"), "newer release")
	check := in.launch("upgrade", "--check")
	assert.Equal(t, 1, check.exitCode())
	assert.Contains(t, check.stdout.String(), "newer release")

	in.cli("restore", "--force", kept)
	in.holdsFixture()
	in.cli("resume")
	in.worksWithFixture()
}

func TestNoMigrationRunsWithoutItsCopy(t *testing.T) {
	in := newInstance(t)
	in.unpackFixture(1)
	in.writeFile("backups", "in the folder's way")
	err := migrate(in.path("countersign.db"), `DELETE FROM tasks`)
	assert.ErrorContains(t, err, "no copy could be kept")
	require.NoError(t, os.Remove(in.path("backups")))
	in.holdsFixture()
}

func TestThisReleaseMigratesAHomeThatAKilledMigrationLeft(t *testing.T) {
	in := newInstance(t)
	in.unpackFixture(1)
	killed := exec.Command(os.Args[0])
	killed.Env = []string{dieVariable + "=" + in.path("countersign.db")}
	out, err := killed.CombinedOutput()
	require.ErrorContains(t, err, "killed", string(out))
	in.holdsFixture()
	in.worksWithFixture()
}

// The first release refuses any database whose user_version is above 1.
func TestAMigratedHomeHasAFormatThatTheFirstReleaseRefuses(t *testing.T) {
	in := newInstance(t)
	in.unpackFixture(1)
	in.holdsFixture()
	format, outdated, err := app.FormatOf(in.path("countersign.db"), nil)
	require.NoError(t, err)
	assert.Greater(t, format, 1)
	assert.False(t, outdated)
}
