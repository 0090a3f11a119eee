package markets

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"countersign/engine/internal/toolbox"
	"countersign/engine/module"
	"countersign/engine/tool"
	"countersign/store/text"
	"countersign/taskboard/calendar"
)

const usualCalendarDays = 7

type calendarArgs struct {
	Calendar, From string
	Days           int
}

func calendarTool(h *module.Host) tool.Tool {
	return tool.Tool{
		Name: "market_calendar", Description: "Whether an exchange is open now, and its hours and holidays for 7 days from today or a date. calendar: NYSE, XETR, LSE or one of the operator's.",
		Schema: toolbox.Schema(`"calendar":{"type":"string"},"from":{"type":"string"},"days":{"type":"integer","minimum":1,"maximum":366}`, "calendar"),
		Effect: tool.Read, Consent: tool.Auto, Plan: tool.WithArgs(planCalendar), Run: module.WithHost(h, showCalendar),
	}
}

func planCalendar(_ context.Context, _ tool.Call, a calendarArgs) (tool.Plan, error) {
	name, err := calendar.ParseName(a.Calendar)
	// An exchange's hours are public, so they must not count as private material. The operator's files do.
	_, public := calendar.BuiltIn(name)
	return tool.Plan{Summary: "Read the calendar " + name, Shown: []string{"calendar"}, Searches: public}, err
}

func showCalendar(_ context.Context, call module.Call, a calendarArgs) (tool.Result, error) {
	c, err := call.Settings().Calendars.Find(a.Calendar)
	if err != nil {
		return tool.Result{}, err
	}
	now := time.Now()
	first := c.DateOf(now)
	if a.From != "" {
		if first, err = calendar.ParseDate(a.From); err != nil {
			return tool.Result{}, err
		}
	}
	lines := []string{fmt.Sprintf("%s, with times in %s.", c.Name, c.Zone), describeNow(c, now)}
	for i := range cmp.Or(a.Days, usualCalendarDays) {
		s, err := c.Session(first + calendar.Date(i))
		if err != nil && i == 0 {
			return tool.Result{}, err
		}
		if err != nil {
			lines = append(lines, text.Sentence(err.Error()))
			break
		}
		lines = append(lines, describeSession(s))
	}
	return tool.Result{Text: strings.Join(lines, "\n")}, nil
}

func describeNow(c *calendar.Calendar, now time.Time) string {
	const layout = "Mon 2006-01-02 15:04"
	at := "It is now " + now.In(c.Zone).Format(layout) + " there. "
	switch s, err := c.NextSession(now); {
	case err != nil:
		return at + text.Sentence(err.Error())
	case s.Contains(now):
		return at + "It is open, today until " + closingTime(s) + "."
	default:
		return at + "It is closed, and opens on " + s.Open.Format(layout) + "."
	}
}

// closingTime writes the end of the day as 24:00, as 00:00 would read as its start.
func closingTime(s calendar.Session) string {
	return strings.Replace(s.Close.Format("15:04"), "00:00", "24:00", 1)
}

func describeSession(s calendar.Session) string {
	day := s.Date.UTC().Format("Mon 2006-01-02") + ": "
	switch {
	case s.Holiday != "":
		return day + "closed, " + s.Holiday
	case s.Closed():
		return day + "closed"
	}
	hours := s.Open.Format("15:04") + "-" + closingTime(s)
	if s.Early {
		hours += ", early close"
	}
	return day + hours
}
