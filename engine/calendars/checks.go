package calendars

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"countersign/store/health"
	"countersign/store/text"
	"countersign/taskboard"
	"countersign/taskboard/calendar"
)

// warnAhead is how long before a calendar's end doctor warns of it.
const warnAhead = 60 * 24 * time.Hour

// Checks reports on each file, and on each built-in calendar that one of the tasks keeps to.
func (f Folder) Checks(tasks []taskboard.Task, now time.Time) []health.Result {
	names := f.Names()[len(calendar.BuiltInNames()):]
	users := map[string][]taskboard.Task{}
	for _, t := range tasks {
		if name := t.Calendar(); name != "" {
			names, users[name] = append(names, name), append(users[name], t)
		}
	}
	slices.Sort(names)
	var results []health.Result
	for _, name := range slices.Compact(names) {
		results = append(results, f.check(name, users[name], now))
	}
	return append(results, f.unread()...)
}

func (f Folder) check(name string, users []taskboard.Task, now time.Time) health.Result {
	check := "calendar:" + name
	c, err := f.Find(name)
	if err != nil {
		return health.Failure(check, err.Error(), "Mend the file. Tasks that keep to it are paused until then, and go on by themselves.")
	}
	var paused []string
	for _, t := range users {
		if t.PausedBy == taskboard.ByCalendar {
			paused = append(paused, t.ID)
		}
	}
	extend, left := text.Sentence(c.HowToExtend()), c.End().Sub(now)
	switch {
	case left <= 0 && len(users) > 0:
		return health.Failure(check, fmt.Sprintf("It ended on %s, so the tasks that keep to it cannot run.", c.Last), extend)
	case len(paused) > 0:
		return health.Failure(check, fmt.Sprintf("It ends on %s, and has paused %s.", c.Last, text.Line(strings.Join(paused, ", "), 200)),
			"`countersign task show ID` has the cause. Once that is mended, the running service lets them go on.")
	case left <= 0:
		return health.Warning(check, fmt.Sprintf("It ended on %s.", c.Last), extend)
	case left <= warnAhead:
		return health.Warning(check, fmt.Sprintf("It ends on %s, and tasks that keep to it are paused after their last run.", c.Last), extend)
	}
	return health.Good(check, "It covers the days up to %s.", c.Last)
}

// unread warns of files that look like calendars, but that no name leads to.
func (f Folder) unread() (results []health.Result) {
	entries, _ := os.ReadDir(string(f)) // it matters only if a task needs a file, and then that check fails
	for _, entry := range entries {
		lower := strings.ToLower(entry.Name())
		if _, read := nameOfFile(entry.Name()); read || lower[0] == '.' || !strings.HasSuffix(strings.TrimSuffix(lower, ".txt"), ".toml") {
			continue
		}
		results = append(results, health.Warning("calendars", filepath.Join(string(f), entry.Name())+" is not read.",
			"Name it NAME.toml, with letters, digits, - and _, and not after a built-in calendar."))
	}
	return results
}
