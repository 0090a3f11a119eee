package engine_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	"countersign/engine/retention"
	"countersign/store"
	"countersign/store/storetest"
	"countersign/taskboard"
)

const aDay = 24 * time.Hour

// sweepAfter lets days pass with the service down, which costs no ticks, and then sweeps
// with everything kept for the given number of days.
func (w *world) sweepAfter(days, kept time.Duration) {
	path, err := store.Value[string](w.db, `SELECT file FROM pragma_database_list`)
	require.NoError(w.t, err)
	w.stop()
	time.Sleep(days * aDay)
	w.start(path)
	age := kept * aDay
	c := retention.Config{Conversations: age, AgentMessages: age, Tasks: age, Deliveries: age, Trash: age}
	require.NoError(w.t, retention.Pruner{Host: w.host, Config: func() retention.Config { return c }}.Sweep(w.t.Context()))
}

func (w *world) rowsIn(from string) int {
	n, err := store.Value[int](w.db, `SELECT count(*) FROM `+from)
	require.NoError(w.t, err)
	return n
}

// sizeBesideAudit counts the rows of each table but the audit, and the bytes that they take.
func (w *world) sizeBesideAudit() (rows map[string]int, bytes int) {
	tables, err := store.Values[string](w.db, `SELECT name FROM pragma_table_list WHERE schema = 'main' AND type = 'table' AND name != 'audit' AND name NOT GLOB 'sqlite_*'`)
	require.NoError(w.t, err)
	rows = map[string]int{}
	for _, name := range tables {
		rows[name] = w.rowsIn(name)
	}
	bytes, err = store.Value[int](w.db, `SELECT sum(pgsize) FROM dbstat WHERE name NOT GLOB 'audit*'`)
	require.NoError(w.t, err)
	delete(rows, "inbox") // its own window needs a service that stays up
	return rows, bytes
}

func TestAYearLevelsOff(t *testing.T) {
	inWebWorld(t, func(t *testing.T, w *webWorld) {
		var rows [13]map[string]int
		var bytes [13]int
		for month := 1; month <= 12; month++ {
			w.say(bob, dm(bob), "/delegate research,review "+strings.Repeat("words ", 1500))
			w.askElsewhere(orderFor("ask_agent", "agent", "research", "question", "well?") + "\n" + orderFor("file_write", "path", "a", "content", "x") + "\n" + orderFor("file_delete", "path", "a"))
			w.ask(w.reading(fmt.Sprint("see https://example.com/", month)))
			w.ask(orderFor("deploy", "target", "prod"))
			w.press(alice, w.card(alice), []string{"Approve", "Reject", "Reject"}[month%3])
			for _, person := range []string{alice, bob, carol} {
				w.say(person, dm(person), "/new")
			}
			w.sweepAfter(31, 70)
			rows[month], bytes[month] = w.sizeBesideAudit()
		}
		t.Log("bytes beside the audit, by month:", bytes[1:])
		assert.Equal(t, rows[6], rows[12])
		assert.Less(t, bytes[12], bytes[6]*11/10)
		assert.Len(t, w.audited(retention.Action), 10)
		logs, err := os.ReadDir(w.currentSettings().Get("ops").Trash() + "/versions/logs")
		require.NoError(t, err)
		assert.Len(t, logs, 2, "two months' changes")
		trash, err := filepath.Glob(w.currentSettings().Get("ops").Trash() + "/0*")
		require.NoError(t, err)
		assert.Len(t, trash, 2*2, "two months' files, with their records")

		last := w.rowsIn("audit WHERE action = 'task.created'")
		w.sweepAfter(100, 70)
		for _, table := range strings.Fields("conversations runs messages calls closed_calls tasks agent_messages proposals votes outbox cards card_copies card_posts taint_marks taint_addresses spend") {
			assert.NotZero(t, rows[12][table], "the year had no %s", table)
			assert.Zero(t, w.rowsIn(table), table)
		}
		assert.Contains(t, w.say(bob, dm(bob), "/delegate research more"), fmt.Sprint("t", last+1), "ids are not reused")
	})
}

func TestWhatIsOpenOutlivesAnyAge(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.say(carol, dm(carol), "/delegate ops "+orderFor("ask_agent", "agent", "research", "question", "first?")+"\n"+orderFor("ask_human", "question", "which colour?"))
		w.say(bob, room, "/delegate review blocker")
		w.say(alice, dm(alice), orderFor("task_create", "assignees", "research", "text", "later", "at", "2000-12-01 09:00", "blocked_by", []string{"t4"}))
		w.press(alice, w.card(alice), "Approve")
		w.chat.OnSend(func(channel.Message) (bool, error) { return false, &channel.Error{Failure: channel.Refused} })
		w.say(bob, room, "/status")
		w.chat.OnSend(nil)
		w.say(bob, dm(bob), "/delegate review forget me")

		w.sweepAfter(200, 1)
		w.expect(taskboard.Done, "t2", "t4")
		assert.Zero(t, w.rowsIn("tasks WHERE id = 't7'"))
		assert.Zero(t, w.rowsIn("messages WHERE body LIKE '%forget me%' OR body LIKE '%later%'"))
		assert.Equal(t, 1, w.rowsIn("outbox WHERE state = 'failed' AND chat = 'room'"))
		assert.Contains(t, w.say(carol, dm(carol), "/done t3 green"), "green")
		assert.Contains(t, w.lastRequest(), "which colour?")
		w.expect(taskboard.Done, "t1")

		w.sweepAfter(200, 1)
		w.expect(taskboard.Done, "t6")
	})
}

func TestAnApprovedCallOutlivesALongPause(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.say(carol, dm(carol), orderFor("deploy", "target", "prod"))
		card := w.card(alice)
		w.say(alice, dm(alice), "/pause")
		w.press(alice, card, "Approve")
		w.sweepAfter(200, 1)
		w.say(alice, dm(alice), "/resume")
		assert.Contains(t, w.text(dm(carol)), "deployed")
		assert.Contains(t, w.now(alice, card).Text, "Approved and done")

		w.sweepAfter(200, 1)
		require.Zero(t, w.rowsIn("proposals")+w.rowsIn("cards"))
		w.say(carol, dm(carol), orderFor("deploy", "target", "prod"))
		w.press(alice, card, "Approve")
		assert.Len(t, w.deploys(), 1, "the old button decides nothing")
	})
}

func TestAFilesFinishedTaskDoesNotRunAgainAfterASweep(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.watchFiles("once", taskFile("do it", "assignee: ops"))
		w.expect(taskboard.Done, "once")
		w.sweepAfter(200, 1)
		w.sweepAfter(200, 1)
		assert.Len(t, w.asked(), 1)
		assert.Zero(t, w.rowsIn("messages"))
	})
}

func TestAnEndlessConversationLosesOnlyWhatIsSummarised(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.cramp()
		w.chatUntilCompacted()
		storetest.Write(t, w.db, func(tx *store.Tx) error {
			return tx.Exec(`INSERT INTO taint_marks VALUES (1, 'conversation', '', '1', 'a page', 1);
				INSERT INTO loaded VALUES (1, 'skill:old', 1, '{}');
				WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2100) INSERT INTO taint_addresses SELECT 1, i, 0 FROM n`)
		})
		const summarised = "messages WHERE run < (SELECT first_run FROM conversations)"
		shown := w.rowsIn("messages") - w.rowsIn(summarised)
		w.sweepAfter(20, 30)
		require.NotZero(t, w.rowsIn(summarised))
		storetest.Write(t, w.db, func(tx *store.Tx) error { return tx.Exec(`UPDATE conversations SET active_at = ?`, tx.Now) })

		w.sweepAfter(20, 30)
		assert.Zero(t, w.rowsIn(summarised)+w.rowsIn("runs WHERE number = 1"))
		assert.Equal(t, []int{shown, 1, 1, 2000}, []int{w.rowsIn("messages"), w.rowsIn("taint_marks"), w.rowsIn("loaded"), w.rowsIn("taint_addresses")})
		assert.Equal(t, 1, w.rowsIn("conversations WHERE NOT closed AND summary != ''"))

		w.sweepAfter(20, 30)
		assert.Zero(t, w.rowsIn("conversations")+w.rowsIn("taint_marks")+w.rowsIn("loaded")+w.rowsIn("taint_addresses"))
	})
}

func TestASweepGetsPastMoreThanABatchThatMustStay(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		storetest.Write(t, w.db, func(tx *store.Tx) error {
			return tx.Exec(`WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 260)
				INSERT INTO tasks (id, kind, assignee, status, spec, origin, parent, root, root_run, proposal, lane, budget, quiet_since, created_at, updated_at, finished_at)
				SELECT 't' || i, 'work', 'ops', 'done', '{}', '{}', '', 't' || i, '', '', '', 0, 1, 1, 1, i FROM n;
				INSERT INTO task_files SELECT id, '{}', '', 1, 1 FROM tasks WHERE number <= 120`)
		})
		w.sweepAfter(0, 1)
		assert.Equal(t, 120, w.rowsIn("tasks"))
		assert.JSONEq(t, `{"tasks":140}`, string(w.audited(retention.Action)[0].Detail))
	})
}
