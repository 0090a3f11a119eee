package taskfile

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
	"countersign/taskboard/calendar"
)

var home = Context{
	Names:        taskboard.Names{Agents: []string{"ops", "research"}, People: []string{"alice"}, Channels: []string{"rocketchat"}},
	DefaultAgent: "ops",
}

const example = `---
title: Morning report
assignee: ops            # an agent; @new:ops for a fresh context; @human or @alice; a list fans out
schedule: "30 2 * * *"   # or at: 2027-01-05 09:00; neither means once, now
timezone: Europe/Berlin
catch_up: 2h             # true (default), false, or how late is still worth it
report_to: rocketchat:#ops
---
Sum up.
---
Be brief.
`

func TestCalendarKeys(t *testing.T) {
	c := home
	c.FindCalendar = func(name string) (*calendar.Calendar, error) {
		if found, is := calendar.BuiltIn(name); is {
			return found, nil
		}
		return nil, refusal.Error("there is no calendar " + name)
	}
	file := func(keys string) File { return read(t, "---\n"+keys+"\n---\nLook.", c) }
	f := file("Only_When_Open: 'xlon'  # London\nat: 2100-01-04 10:00\ntimezone: Europe/London")
	require.NoError(t, f.Err, "a calendar that ends too soon pauses the task, and is no fault of the file")
	assert.Equal(t, []string{"LSE", "Europe/London"}, []string{f.Spec.OnlyWhenOpen, f.Spec.Timezone})
	for keys, want := range map[string]string{
		"only_when_open: NYSE\nschedule: 0 3 * * *":                      ":2: the schedule never comes while NYSE is open",
		"schedule: @daily\nonly_on_open_days: nasdaq":                    ":3: there is no calendar nasdaq",
		"schedule: @daily\nonly_when_open: /home/me/days.toml":           `:3: "/home/me/days.toml" is not the name of a calendar`,
		"schedule: @hourly\nonly_when_open: LSE\nonly_on_open_days: LSE": ":4: a task has only_when_open or only_on_open_days, not both",
		"schedule: @hourly\nonly_when_open: [LSE, NYSE]":                 ":3: only_when_open takes one value",
		"only_when_open: LSE":                                            ":2: a calendar only rules out times, and this task has none",
		"trading_days: LSE":                                              "only_on_open_days",
	} {
		assert.ErrorContains(t, file(keys).Err, want)
	}
}

func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func read(t *testing.T, text string, c Context) File {
	t.Helper()
	return Read(write(t, t.TempDir(), "Job.MD", text), c)
}

func fenced(front string) string { return "---\n" + front + "\n---\nDo it.\n" }

func TestAsEditorsSaveIt(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(example)
	require.NoError(t, err)
	room, err := home.Names.Address("rocketchat:#ops")
	require.NoError(t, err)
	for _, text := range []string{
		example, utf16, "\ufeff" + example, "\n \n" + example, strings.ReplaceAll(example, "\n", "\r\n"),
		strings.Replace(example, "---\n", "--- \t\n", 2), strings.ReplaceAll(example, ": ", ":\t"),
		strings.ReplaceAll(example, ": ", "\u00a0:\u00a0"), strings.Replace(example, "\n", "\n  ", 6),
		strings.NewReplacer(`"30`, "“30", `*"`, "*”", "title", "TITLE").Replace(example),
	} {
		f := read(t, text, home)
		require.NoError(t, f.Err)
		assert.Equal(t, "job", f.ID)
		assert.Equal(t, taskboard.Spec{
			Title: "Morning report", Text: "Sum up.\n---\nBe brief.", Assignees: []string{"ops"},
			Schedule: "30 2 * * *", Timezone: "Europe/Berlin", CatchUp: 2 * time.Hour, ReportTo: room,
		}, f.Spec, text)
	}
}

type spec = taskboard.Spec

var typed = []struct {
	want   spec
	fronts []string
}{
	{spec{}, []string{"", "# a note", "acceptance: false", "blocked_by: []", "timezone: utc", "assignee:OPS"}},
	{spec{Title: "Fix: it #12"}, []string{"title: Fix: it #12", "title: Fix: it #12   # a note", `title: "Fix: it #12" # a note`, "title: Fix: it\n  #12", "title: >-\n  Fix: it\n  #12", "title: “Fix: it #12”"}},
	{spec{Title: "The # of users"}, []string{"title: The # of users"}},
	{spec{Title: `"A" or "B"`}, []string{`title: "A" or "B"`, `title: "\"A\" or \"B\""`}},
	{spec{Title: "[draft]"}, []string{"title: [draft]"}},
	{spec{Schedule: "*/5 * * * *", Timezone: "UTC"}, []string{"schedule: */5 * * * * # often", "schedule: '*/5 * * * *'"}},
	{spec{Schedule: "* * * * 7", Timezone: "UTC"}, []string{"schedule:\n  * * * * 7"}},
	{spec{Schedule: "@daily", Timezone: "UTC"}, []string{"Schedule: @daily"}},
	{spec{Assignees: []string{"@new:ops", "@human"}}, []string{
		"assignee: [@new:ops, @human] # both", `assignee: ["@new:ops", '@human',]`, "assignee: @new:ops, @Human",
		"assignee: # both\n- @new:ops # one\n\n- '@human'", "assignee:\n\t- @new:ops\n\t- @human", "assignee: [\n  @new:ops, # one\n  @human\n]",
		`assignee: "@new:ops", "@human"`,
	}},
	{spec{Priority: 10, BudgetNano: 5e8, WaitFor: taskboard.First}, []string{"priority: 010\nbudget_usd: $0.50\nwait_for: First"}},
	{spec{BlockedBy: []string{"backup", "t12"}}, []string{"blocked_by: [Backup.MD, t12, backup]"}},
	{spec{Acceptance: defaultAcceptance}, []string{"acceptance: True # review it"}},
	{spec{Acceptance: "- a, b\n- closes #12"}, []string{"acceptance:\n  - a,\n    b\n  - closes #12", `acceptance: ["a, b", closes #12]`}},
	{spec{Acceptance: "title: x\n---\n\n# y"}, []string{"acceptance: |\n\ttitle: x\n\t---\n\n\t# y"}},
	{spec{Acceptance: "a b\nc"}, []string{"acceptance: >\n  a\n  b\n\n  c"}},
}

func TestAsPeopleTypeIt(t *testing.T) {
	for _, c := range typed {
		c.want.Text = "Do it."
		if c.want.Assignees == nil {
			c.want.Assignees = []string{"ops"}
		}
		for _, front := range c.fronts {
			f := read(t, fenced(front), home)
			assert.NoError(t, f.Err, front)
			assert.Equal(t, c.want, f.Spec, front)
		}
	}
}

var wrong = map[string]string{
	"":                                                 ":1: there is no front matter",
	"\n---\ntitle: x\nDo it.":                          ":2: the front matter is not closed",
	"---\nassignee: ops\n---\n":                        ":3: the task says nothing",
	fenced("title: x\nDo it."):                         `:3: "Do it." is not like key: value`,
	fenced("shedule: @daily"):                          `:2: there is no key "shedule"; did you mean "schedule"?`,
	fenced("cron: @daily"):                             `did you mean "schedule"?`,
	fenced("title: a\nTitle: b"):                       ":3: title is already set on line 2",
	fenced("title: a\n schedule: @daily"):              ":3: schedule is indented",
	fenced("schedule: # later"):                        ":2: schedule has an empty value",
	fenced(`title: ""`):                                ":2: title has an empty value",
	fenced("acceptance: null"):                         ":2: acceptance has an empty value",
	fenced("assignee: []"):                             ":2: assignee has an empty list",
	fenced("assignee: opps"):                           `:2: there is no agent "opps"; did you mean "ops"?`,
	fenced("assignee: [ops"):                           `:2: "[ops" is not an assignee`,
	fenced("assignee: ops, ops"):                       ":2: an assignee is named twice",
	fenced("timezone: Berlin"):                         `:2: "Berlin" is not a time zone`,
	fenced(`schedule: "@daily`):                        ":2: the quotes of schedule",
	fenced("schedule: [@daily]"):                       ":2: schedule takes one value",
	fenced("schedule: 0 0 30 2 *"):                     "never comes",
	fenced("at: 2027-01-05\nschedule: @daily"):         ":2: a task has a schedule or a time",
	fenced("report_to: #ops"):                          `:2: "#ops" is not an address`,
	fenced("report_to: slack:#ops"):                    `:2: there is no channel "slack"`,
	fenced("budget_usd: 0,50"):                         `:2: "0,50" is not a budget`,
	fenced("title: caf\xe9"):                           "save it as UTF-8",
	fenced("assignee: " + strings.Repeat("x", 9999)):   ":2: there is no agent",
	fenced("report_to: @" + strings.Repeat("x", 9999)): ":2: report_to is too long",
	fenced("") + strings.Repeat("x", 200<<10):          ":4: the text is over",
	strings.Repeat("x", maxFileBytes+1):                "at most 512 KiB",
}

func TestErrorsNameLineAndCause(t *testing.T) {
	for text, want := range wrong {
		f := read(t, text, home)
		require.ErrorContains(t, f.Err, want)
		assert.ErrorContains(t, f.Err, f.Path)
		assert.True(t, refusal.Is(f.Err), want)
		assert.Less(t, len(f.Err.Error())-len(f.Path), 300, want)
		assert.Zero(t, f.Spec)
	}
}

func TestContext(t *testing.T) {
	zone, err := time.LoadLocation("Asia/Tokyo")
	require.NoError(t, err)
	c := Context{Zone: zone, AnyNames: true}
	assert.Equal(t, "Asia/Tokyo", read(t, fenced("schedule: @daily"), c).Spec.Timezone)
	assert.Equal(t, "2027-01-05T09:00:00+09:00", read(t, fenced("at: 2027-01-05 09:00"), c).Spec.At.Format(time.RFC3339))
	assert.Equal(t, "2027-01-05T09:00:00Z", read(t, fenced("at: 2027-01-05 09:00\ntimezone: UTC"), c).Spec.At.Format(time.RFC3339))
	assert.Equal(t, []string{"x", "@y"}, read(t, fenced("assignee: x, @y\nreport_to: z:1"), c).Spec.Assignees)
	assert.Equal(t, "Call", read(t, "---\ntitle: Call\n---", c).Spec.Text)
	assert.ErrorContains(t, read(t, fenced(""), Context{}).Err, "no assignee")
}

func TestBlame(t *testing.T) {
	f, cause := read(t, "\n"+fenced("Blocked_By: x"), home), refusal.Error("no such task")
	assert.EqualError(t, f.Blame("blocked_by", cause), f.Path+":3: no such task")
	assert.EqualError(t, f.Blame("at", cause), f.Path+": no such task")
	assert.ErrorIs(t, f.Blame("at", cause), cause)
	assert.NoError(t, f.Blame("at", nil))
}

func TestReadDir(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{
		"a.md", "B.MD", "Twin.md", "twin.md", "c.md.txt", "d.markdown", "e", "my job.md", "t1.md",
		".a.md.swp", ".#a.md", "#a.md#", "a.md~", "a.md.bak", "~$a.md",
	} {
		write(t, dir, name, example)
	}
	write(t, dir, "README.md", "# Tasks\nschedule: is a key")
	write(t, dir, "notes.txt", "Some notes.")
	write(t, dir, "f.yaml", "schedule: '@daily'")
	require.NoError(t, os.Mkdir(filepath.Join(dir, "old.md"), 0o700))
	require.NoError(t, os.Symlink("a.md", filepath.Join(dir, "link.md")))
	require.NoError(t, os.Symlink("gone", filepath.Join(dir, "lost.md")))
	files, err := ReadDir(dir, home)
	require.NoError(t, err)
	want := [][2]string{
		{"a", "<nil>"}, {"b", "<nil>"}, {"c", "rename it to c.md"}, {"d", "rename it to d.md"}, {"e", "rename it to e.md"}, {"f", "rename it to f.md"},
		{"link", "<nil>"}, {"lost", "cannot be read"}, {"my job", "without spaces"}, {"t1", "rename the file"}, {"twin", "Twin.md: this file and twin.md"},
	}
	require.Len(t, files, len(want))
	for i, f := range files {
		assert.Equal(t, want[i][0], f.ID)
		assert.Contains(t, fmt.Sprint(f.Err), want[i][1])
	}

	_, err = ReadDir(filepath.Join(dir, "missing"), home)
	assert.ErrorIs(t, err, os.ErrNotExist)
	for i := range maxEntries {
		write(t, dir, fmt.Sprint(i), "")
	}
	_, err = ReadDir(dir, home)
	assert.ErrorContains(t, err, "more than 5000 files")
}

func FuzzParse(f *testing.F) {
	f.Add(example)
	for _, c := range typed {
		for _, front := range c.fronts {
			f.Add(fenced(front))
		}
	}
	for content := range wrong {
		f.Add(text.Shorten(content, 200))
	}
	f.Fuzz(func(t *testing.T, text string) {
		file := File{Path: "job.md"}
		if err := file.parse(text, home); err != nil {
			require.True(t, refusal.Is(err), err)
			require.Regexp(t, `^job\.md:\d+: `, err.Error())
			return
		}
		require.NoError(t, file.Spec.Check())
		_, err := home.Names.Assignees(file.Spec.Assignees...)
		require.NoError(t, err)
	})
}
