package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTaskNextKeepsToTheCalendar(t *testing.T) {
	in := newInstance(t)
	in.writeFile("calendars/office.toml", "timezone = 'Europe/Berlin'\nuntil = 2198-12-31\n[closed]\n2198-12-25 = 'Christmas'\n")
	in.writeFile("tasks/brief.md", "---\nschedule: 0 8 * * *\ntimezone: Europe/Berlin\nonly_on_open_days: Office\n---\nBrief me.\n")
	in.writeFile("tasks/watch.md", "---\nschedule: 0 10,14 * * *\ntimezone: America/New_York\nonly_when_open: xnys\n---\nWatch.\n")
	assert.Equal(t, []string{"2198-12-24T08:00:00+01:00", "2198-12-26T08:00:00+01:00"},
		strings.Fields(in.cli("task", "next", "brief", "--from", "2198-12-22 00:00", "--count", "2")))
	assert.Equal(t, []string{"2026-11-25T14:00:00-05:00", "2026-11-27T10:00:00-05:00", "2026-11-30T10:00:00-05:00"},
		strings.Fields(in.cli("task", "next", "watch", "--from", "2026-11-25 12:00", "--count", "3")))
}

func TestACalendarFileThatBreaksAndIsMended(t *testing.T) {
	in := start(t)
	today := time.Now().UTC()
	closedToday := fmt.Sprintf("timezone = 'UTC'\nuntil = 2198-12-31\nweekdays = 'mon-sun'\n[closed]\n%s = 'Stocktaking'\n%s = 'Stocktaking'\n",
		today.Format(time.DateOnly), today.AddDate(0, 0, 1).Format(time.DateOnly))
	next := today.AddDate(0, 0, 2).Format("Mon 2 Jan") + " at 00:00"
	in.writeFile("calendars/office.toml", closedToday)
	in.cli("task", "add", "ops", "--schedule", "* * * * *", "--timezone", "UTC", "--only-when-open", "office", "--max-data-age", "15m", "look")
	assert.Contains(t, in.cli("task", "schedules"), next)
	page := in.visitor().get("/tasks/t1").body
	assert.Contains(t, page, "only while office is open")
	assert.Contains(t, page, next)
	assert.Contains(t, page, "<dt>Max data age</dt><dd>15m</dd>")

	in.writeFile("calendars/office.toml", closedToday+"tomorrow = 'x'\n")
	waitFor(t, "the task to pause", func() bool {
		return strings.Contains(in.cli("task", "show", "t1"), "office.toml:7: closed.tomorrow is not a date")
	})
	in.writeFile("calendars/office.toml", closedToday)
	waitFor(t, "the task to go on", func() bool { return strings.Contains(in.cli("task", "schedules"), next) })
	assert.Contains(t, in.cli("doctor"), "It covers the days up to 2198-12-31.")
	assert.Empty(t, in.model.Requests())
}
