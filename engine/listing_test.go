package engine_test

import (
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "countersign/engine/internal/enginetest"
	"countersign/taskboard"
)

func listedIDs(w *World) (ids []string) {
	for _, match := range regexp.MustCompile(`• (t\d+) `).FindAllStringSubmatch(w.Say(Alice, DM(Alice), "/tasks"), -1) {
		ids = append(ids, match[1])
	}
	return ids
}

func TestTheTaskOfAnApprovedCallShowsOnlyInTheTree(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, Room, "/delegate ops "+deployProd)
		w.Press(Alice, w.Card(Alice), "Approve")
		assert.Equal(t, []string{"t1"}, listedIDs(w))
		assert.Contains(t, w.Say(Carol, Room, "/task t1"), "├ t2")
		board, err := taskboard.Page(w.DB, "", 100, 10)
		require.NoError(t, err)
		assert.Len(t, board, 1)
		done, err := taskboard.CountEnded(w.DB, taskboard.Done, time.Now().Add(-time.Hour))
		require.NoError(t, err)
		assert.Equal(t, 1, done)
	})
}

func TestOnlyAPersonsPartIsListedBesideItsCollector(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, Room, "/delegate ops,research,@bob hang")
		require.Equal(t, "@bob", w.Task("t4").Assignee)
		assert.Equal(t, []string{"t4", "t1"}, listedIDs(w))
		assert.Contains(t, w.Say(Alice, Room, "/status"), "2 open tasks")
	})
}

func TestAQuestionBetweenAgentsIsNotListed(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, Room, "/delegate ops "+OrderFor("ask_agent", "agent", "research", "question", "why?"))
		w.ExpectStatus(taskboard.Done, "t1", "t2")
		assert.Equal(t, []string{"t1"}, listedIDs(w))
	})
}

func TestAScheduleListsItsLatestRunAndThoseThatFailed(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.Say(Carol, Room, `/schedule ops "0 * * * *" check`)
		w.Wait(time.Hour + time.Minute)
		w.SetScript(BreaksDown)
		w.Wait(time.Hour)
		w.SetScript(Obey)
		w.Wait(3 * time.Hour)
		assert.Equal(t, []string{"t1", "t6", "t3"}, listedIDs(w))
	})
}
