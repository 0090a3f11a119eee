package workflow

import (
	"slices"
	"strings"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/text"
	"countersign/taskboard"
)

// Calendars returns what keeps tasks to their calendars.
func (w *Workflow) Calendars() taskboard.Calendars {
	return taskboard.Calendars{Find: w.Settings().Calendars.Find, Tell: w.tellOfCalendarPause}
}

// tellOfCalendarPause sends one notice for all the tasks that have the same owner and the same cause.
func (w *Workflow) tellOfCalendarPause(tx *store.Tx, paused []taskboard.Task) error {
	for len(paused) > 0 {
		first := paused[0]
		var ids []string
		paused = slices.DeleteFunc(paused, func(t taskboard.Task) bool {
			same := t.Owner() == first.Owner() && t.Result == first.Result
			if same {
				ids = append(ids, t.ID)
			}
			return same
		})
		headline, goOn := "The task "+first.ID+" is paused", "It goes on by itself once the calendar is mended."
		if len(ids) > 1 {
			headline = text.Count(len(ids), "task") + " are paused: " + text.Line(strings.Join(ids, ", "), 300)
			goOn = "They go on by themselves once the calendar is mended."
		}
		cause := text.Shorten(first.Result, 600)
		notice := relay.Outgoing{Kind: relay.Notice, Subject: first.ID, Text: channel.Text{relay.Lines(
			relay.Line(relay.Strong("⚠️ "+headline)), relay.Line(text.Sentence(cause)), relay.Line(goOn),
		)}}
		if err := w.alert(tx, first.Owner(), notice); err != nil {
			return err
		}
	}
	return nil
}
