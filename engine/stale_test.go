package engine_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"countersign/approvals"
	"countersign/engine/instance"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/model"
	"countersign/engine/tool"
)

// feedOf makes the tool deploy bring data from the internet, of the time that asOf returns.
func feedOf(w *World, asOf func() time.Time) {
	w.ChangeSettings(func(s *instance.Settings) { s.Policy = approvals.Policy{"deploy": approvals.Auto} })
	w.OnDeploy(func(context.Context) (tool.Result, error) {
		fresh := tool.Freshness{Source: "https://feed.example/`*now*", AsOf: asOf()}
		return tool.Result{Text: fresh.Lines() + "42", Freshness: fresh}, nil
	})
}

// answering obeys, and answers any result or news with the same words.
func answering(words string) Script {
	return func(ctx context.Context, r model.Request) (model.Reply, error) {
		reply, err := Obey(ctx, r)
		if len(reply.Message.Calls) == 0 {
			reply = Says(words)
		}
		return reply, err
	}
}

const (
	readFeed  = `call deploy {"target":"feed"}`
	staleFeed = "⚠️ Stale data (the limit is 15m): https://feed.example/'*now* is 3h old."
)

func TestStaleDataIsFlaggedToTheModelAndInTheReport(t *testing.T) {
	for age, want := range map[time.Duration][2]string{
		15 * time.Minute: {},
		3 * time.Hour:    {"STALE: this data is 3h old, and the task allows 15m", staleFeed},
		0:                {"The age of this data is unknown", "⚠️ Data of unknown age: https://feed.example/'*now*."},
	} {
		InWorld(t, modules, func(t *testing.T, w *World) {
			feedOf(w, func() time.Time { return map[bool]time.Time{true: time.Now().Add(-age)}[age > 0] })
			w.SetScript(answering("```\nAll is well."))
			w.WatchTaskFiles("look", TaskFile(readFeed, "max_data_age: 15m", "report_to: chat:room"))
			if want[0] == "" {
				assert.NotContains(t, w.LastInput()+w.Transcript(Room), "⚠️")
				assert.NotContains(t, w.LastInput(), "[Countersign]")
				return
			}
			assert.Contains(t, w.LastInput(), want[0])
			assert.Contains(t, w.Transcript(Room), want[1]+"\n")
			assert.Contains(t, w.Task("look").Result, "⚠️", "a program that reads the result learns of it too")
		})
	}
}

func TestWithoutMaxDataAgeNothingIsFlagged(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		feedOf(w, func() time.Time { return time.Time{} })
		w.WatchTaskFiles("look", TaskFile(readFeed, "report_to: chat:room"))
		assert.Contains(t, w.Transcript(Room), "data_as_of: unknown")
		assert.NotContains(t, w.Transcript(Room), "⚠️")
	})
}

func TestStaleDataReachesTheReportByEveryWay(t *testing.T) {
	threeHoursAgo := func() time.Time { return time.Now().Add(-3 * time.Hour) }
	t.Run("an approved call", func(t *testing.T) {
		InWorld(t, modules, func(t *testing.T, w *World) {
			feedOf(w, threeHoursAgo)
			w.SetPolicy("deploy", approvals.Approve)
			w.SetScript(answering("All is well."))
			w.WatchTaskFiles("look", TaskFile(readFeed, "max_data_age: 15m", "report_to: chat:room"))
			w.Press(Alice, w.Card(Alice), "Approve")
			assert.Contains(t, w.LastInput(), "STALE")
			assert.Contains(t, w.LastPost(Room).Text, staleFeed)
		})
	})
	for name, file := range map[string][]string{
		"another agent": {OrderFor("ask_agent", "agent", "research", "question", readFeed), "assignee: ops"},
		"a collector":   {readFeed, "assignee: [ops, research]"},
	} {
		t.Run(name, func(t *testing.T) {
			InWorld(t, modules, func(t *testing.T, w *World) {
				feedOf(w, threeHoursAgo)
				w.SetScript(answering("All is well."))
				w.WatchTaskFiles("look", TaskFile(file[0], file[1], "max_data_age: 15m", "report_to: chat:room"))
				assert.Contains(t, w.LastPost(Room).Text, staleFeed)
			})
		})
	}
}

func TestASilentRunTellsOfAFrozenFeedOnce(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		var frozenAt atomic.Pointer[time.Time]
		frozenAt.Store(new(time.Now()))
		feedOf(w, func() time.Time { return *frozenAt.Load() })
		w.SetScript(answering("NOTHING_TO_REPORT"))
		w.WatchTaskFiles("look", TaskFile(readFeed, "schedule: 0 * * * *", "max_data_age: 15m", "report_to: chat:room"))
		w.Wait(5 * time.Hour)
		assert.Equal(t, 1, strings.Count(w.Transcript(Room), "Stale data"))
		frozenAt.Store(new(time.Now().Add(time.Hour))) // the next run finds it fresh
		w.Wait(5 * time.Hour)
		assert.Equal(t, 2, strings.Count(w.Transcript(Room), "Stale data"), "it has frozen anew")
		frozenAt.Store(new(time.Time{}))
		w.Wait(5 * time.Hour)
		assert.Len(t, w.Chat.Posts(Room), 2, "an unknown age is no news")
	})
}

func TestAReopenedTaskThatReadsFreshDataHasNoWarning(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		start := time.Now()
		feedOf(w, func() time.Time { return start.Add(-time.Hour) })
		w.WatchTaskFiles("look", TaskFile(readFeed, "max_data_age: 15m", "report_to: chat:room"))
		feedOf(w, time.Now)
		w.Say(Alice, DM(Alice), "/reopen look")
		assert.Equal(t, 1, strings.Count(w.Transcript(Room), "Stale data"))
		assert.Len(t, w.Chat.Posts(Room), 2)
	})
}

func TestATaskThatIsOnlyRewordedKeepsItsWarning(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		feedOf(w, func() time.Time { return time.Now().Add(-3 * time.Hour) })
		w.WatchTaskFiles("look", TaskFile(readFeed, "max_data_age: 15m", "report_to: chat:room"))
		w.SetScript(AnswersAfter(0, "In short, 42."))
		w.Say(Alice, DM(Alice), "/reopen look Shorter, please")
		assert.Contains(t, w.LastPost(Room).Text, staleFeed+"\n\nIn short, 42.")
	})
}

func TestASilentRunTellsOfAFeedThatLagsOnce(t *testing.T) {
	for _, assignee := range []string{"ops", "[ops, research]"} {
		InWorld(t, modules, func(t *testing.T, w *World) {
			feedOf(w, func() time.Time { return time.Now().Add(-20 * time.Minute) })
			w.SetScript(answering("NOTHING_TO_REPORT"))
			w.WatchTaskFiles("look", TaskFile(readFeed, "assignee: "+assignee, "schedule: 0 * * * *", "max_data_age: 15m", "report_to: chat:room"))
			w.Wait(5 * time.Hour)
			assert.Len(t, w.Chat.Posts(Room), 1)
		})
	}
}

func TestAMessageThatRestsOnStaleDataSaysSo(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		feedOf(w, func() time.Time { return time.Now().Add(-3 * time.Hour) })
		w.SetPolicy("send_message", approvals.Auto)
		w.WatchTaskFiles("look", TaskFile(readFeed+"\n"+OrderFor("send_message", "to", "@bob", "text", "It is 42."), "max_data_age: 15m", "report_to: chat:room"))
		assert.Contains(t, w.LastPost(DM(Bob)).Text, "⚠️ Stale data: the agent has read data that is over 15m old.\n\nIt is 42.")
		assert.NotContains(t, w.LastPost(DM(Bob)).Text, "feed.example", "no card has shown the source")
	})
}

func TestAChangedTaskFileStartsWithoutAWarning(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		feedOf(w, func() time.Time { return time.Now().Add(-3 * time.Hour) })
		w.WatchTaskFiles("look", TaskFile(readFeed, "max_data_age: 15m", "report_to: chat:room"))
		w.LoadTaskFiles("look", TaskFile("Ask elsewhere.", "at: 2000-01-01 01:00", "max_data_age: 15m", "report_to: chat:room"))
		w.Wait(time.Hour)
		assert.Contains(t, w.LastPost(Room).Text, "Ask elsewhere.")
		assert.NotContains(t, w.LastPost(Room).Text, "Stale data")
	})
}
