package engine_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/retention"
	"countersign/store"
	"countersign/store/storetest"
	"countersign/taskboard"
)

// sizeBesideAudit counts the rows of each table but the audit, and the bytes that they take.
func sizeBesideAudit(w *World) (rows map[string]int, bytes int) {
	tables, err := store.Values[string](w.DB, `SELECT name FROM pragma_table_list WHERE schema = 'main' AND type = 'table' AND name != 'audit' AND name NOT GLOB 'sqlite_*'`)
	require.NoError(w.T, err)
	rows = map[string]int{}
	for _, name := range tables {
		rows[name] = w.CountRows(name)
	}
	bytes, err = store.Value[int](w.DB, `SELECT sum(pgsize) FROM dbstat WHERE name NOT GLOB 'audit*'`)
	require.NoError(w.T, err)
	delete(rows, "inbox") // its own window needs a service that stays up
	return rows, bytes
}

func TestAYearLevelsOff(t *testing.T) {
	InWebWorld(t, modules, func(t *testing.T, w *WebWorld) {
		var rows [13]map[string]int
		var bytes [13]int
		for month := 1; month <= 12; month++ {
			w.Say(Bob, DM(Bob), "/delegate research,review "+strings.Repeat("words ", 1500))
			w.AskElsewhere(OrderFor("ask_agent", "agent", "research", "question", "well?") + "\n" + OrderFor("file_write", "path", "a", "content", "x") + "\n" + OrderFor("file_delete", "path", "a"))
			w.Ask(w.Reading(fmt.Sprint("see https://example.com/", month)))
			w.Ask(OrderFor("deploy", "target", "prod"))
			w.Press(Alice, w.Card(Alice), []string{"Approve", "Reject", "Reject"}[month%3])
			for _, person := range []string{Alice, Bob, Carol} {
				w.Say(person, DM(person), "/new")
			}
			w.SweepAfter(31, 70)
			rows[month], bytes[month] = sizeBesideAudit(w.World)
		}
		t.Log("bytes beside the audit, by month:", bytes[1:])
		assert.Equal(t, rows[6], rows[12])
		assert.Less(t, bytes[12], bytes[6]*11/10)
		assert.Len(t, w.Audited(retention.Action), 10)
		logs, err := os.ReadDir(w.Settings().Get("ops").Trash() + "/versions/logs")
		require.NoError(t, err)
		assert.Len(t, logs, 2, "two months' changes")
		trash, err := filepath.Glob(w.Settings().Get("ops").Trash() + "/0*")
		require.NoError(t, err)
		assert.Len(t, trash, 2*2, "two months' files, with their records")

		last := w.CountRows("audit WHERE action = 'task.created'")
		w.SweepAfter(100, 70)
		for _, table := range strings.Fields("conversations runs messages calls closed_calls tasks agent_messages proposals votes outbox cards card_copies card_posts taint_marks taint_addresses spend") {
			assert.NotZero(t, rows[12][table], "the year had no %s", table)
			assert.Zero(t, w.CountRows(table), table)
		}
		assert.Contains(t, w.Say(Bob, DM(Bob), "/delegate research more"), fmt.Sprint("t", last+1), "ids are not reused")
	})
}

func TestWhatIsOpenOutlivesAnyAge(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), "/delegate ops "+OrderFor("ask_agent", "agent", "research", "question", "first?")+"\n"+OrderFor("ask_human", "question", "which colour?"))
		w.Say(Bob, Room, "/delegate review blocker")
		w.Say(Alice, DM(Alice), OrderFor("task_create", "assignees", "research", "text", "later", "at", "2000-12-01 09:00", "blocked_by", []string{"t4"}))
		w.Press(Alice, w.Card(Alice), "Approve")
		w.Chat.OnSend(func(channel.Message) (bool, error) { return false, &channel.Error{Failure: channel.Refused} })
		w.Say(Bob, Room, "/status")
		w.Chat.OnSend(nil)
		w.Say(Bob, DM(Bob), "/delegate review forget me")

		w.SweepAfter(200, 1)
		w.ExpectStatus(taskboard.Done, "t2", "t4")
		assert.Zero(t, w.CountRows("tasks WHERE id = 't7'"))
		assert.Zero(t, w.CountRows("messages WHERE body LIKE '%forget me%' OR body LIKE '%later%'"))
		assert.Equal(t, 1, w.CountRows("outbox WHERE state = 'failed' AND chat = 'room'"))
		assert.Contains(t, w.Say(Carol, DM(Carol), "/done t3 green"), "green")
		assert.Contains(t, w.LastMessages(), "which colour?")
		w.ExpectStatus(taskboard.Done, "t1")

		w.SweepAfter(200, 1)
		w.ExpectStatus(taskboard.Done, "t6")
	})
}

func TestAnApprovedCallOutlivesALongPause(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), OrderFor("deploy", "target", "prod"))
		card := w.Card(Alice)
		w.Say(Alice, DM(Alice), "/pause")
		w.Press(Alice, card, "Approve")
		w.SweepAfter(200, 1)
		w.Say(Alice, DM(Alice), "/resume")
		assert.Contains(t, w.Transcript(DM(Carol)), "deployed")
		assert.Contains(t, w.Reread(Alice, card).Text, "Approved and done")

		w.SweepAfter(200, 1)
		require.Zero(t, w.CountRows("proposals")+w.CountRows("cards"))
		w.Say(Carol, DM(Carol), OrderFor("deploy", "target", "prod"))
		w.Press(Alice, card, "Approve")
		assert.Len(t, w.Deploys(), 1, "the old button decides nothing")
	})
}

func TestAFilesFinishedTaskDoesNotRunAgainAfterASweep(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.WatchTaskFiles("once", TaskFile("do it", "assignee: ops"))
		w.ExpectStatus(taskboard.Done, "once")
		w.SweepAfter(200, 1)
		w.SweepAfter(200, 1)
		assert.Len(t, w.Requests(), 1)
		assert.Zero(t, w.CountRows("messages"))
	})
}

func TestAnEndlessConversationLosesOnlyWhatIsSummarised(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		cramp(w)
		chatUntilCompacted(w)
		storetest.Write(t, w.DB, func(tx *store.Tx) error {
			return tx.Exec(`INSERT INTO taint_marks VALUES (1, 'conversation', '', '1', 'a page', 1);
				INSERT INTO loaded VALUES (1, 'skill:old', 1, '{}');
				WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2100) INSERT INTO taint_addresses SELECT 1, i, 0 FROM n`)
		})
		const summarised = "messages WHERE run < (SELECT first_run FROM conversations)"
		shown := w.CountRows("messages") - w.CountRows(summarised)
		w.SweepAfter(20, 30)
		require.NotZero(t, w.CountRows(summarised))
		storetest.Write(t, w.DB, func(tx *store.Tx) error { return tx.Exec(`UPDATE conversations SET active_at = ?`, tx.Now) })

		w.SweepAfter(20, 30)
		assert.Zero(t, w.CountRows(summarised)+w.CountRows("runs WHERE number = 1"))
		assert.Equal(t, []int{shown, 1, 1, 2000}, []int{w.CountRows("messages"), w.CountRows("taint_marks"), w.CountRows("loaded"), w.CountRows("taint_addresses")})
		assert.Equal(t, 1, w.CountRows("conversations WHERE NOT closed AND summary != ''"))

		w.SweepAfter(20, 30)
		assert.Zero(t, w.CountRows("conversations")+w.CountRows("taint_marks")+w.CountRows("loaded")+w.CountRows("taint_addresses"))
	})
}

func TestASweepGetsPastMoreThanABatchThatMustStay(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		storetest.Write(t, w.DB, func(tx *store.Tx) error {
			return tx.Exec(`WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 260)
				INSERT INTO tasks (id, kind, assignee, status, spec, origin, parent, root, root_run, proposal, lane, budget, quiet_since, created_at, updated_at, finished_at)
				SELECT 't' || i, 'work', 'ops', 'done', '{}', '{}', '', 't' || i, '', '', '', 0, 1, 1, 1, i FROM n;
				INSERT INTO task_files SELECT id, '{}', '', 1, 1 FROM tasks WHERE number <= 120`)
		})
		w.SweepAfter(0, 1)
		assert.Equal(t, 120, w.CountRows("tasks"))
		assert.JSONEq(t, `{"tasks":140}`, string(w.Audited(retention.Action)[0].Detail))
	})
}
