package taskboard

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"countersign/channel/relay"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard/schedule"
)

const (
	// Anyone is the assignee of a task that any person may do.
	Anyone = "@human"
	// freshPrefix before an agent's id gives each run of a task a context of its own.
	freshPrefix = "@new:"
	// Reminders stands in a reminder's Assignee. No agent can have this id.
	Reminders = "(reminder)"

	maxAssignees = 10
	maxBlockers  = 50
	maxTextBytes = 128 << 10
	maxPriority  = 100
	maxBudgetUSD = 1e6
	// reminderLength is in characters, and lets a reminder fit one message on any channel.
	reminderLength = 1000
)

// A Spec says what is to be done, by whom and when.
type Spec struct {
	// Title is the start of Text, unless it is given.
	Title string `json:"title"`
	Text  string `json:"text"`
	// Assignees are as [Names.Assignees] returns them. Several make a collector.
	Assignees []string `json:"assignees"`
	WaitFor   WaitFor  `json:"wait_for,omitempty"`
	// Schedule makes it recurring, in the zone named by Timezone. At makes it run once, then.
	Schedule string    `json:"schedule,omitempty"`
	Timezone string    `json:"timezone,omitempty"`
	At       time.Time `json:"at,omitzero"`
	// CatchUp is how late a run is still worth it. Zero means however late.
	CatchUp time.Duration `json:"catch_up_ns,omitempty"`
	// OnlyWhenOpen names a calendar, and skips the times at which that is closed. OnlyOnOpenDays
	// skips only those on its closed days. A run that has been allowed has neither.
	OnlyWhenOpen   string `json:"only_when_open,omitempty"`
	OnlyOnOpenDays string `json:"only_on_open_days,omitempty"`
	// MaxDataAge is how old data from the internet may be before it is flagged. Zero means any age.
	MaxDataAge time.Duration `json:"max_data_age_ns,omitempty"`
	// Priority is higher for what goes first.
	Priority  int      `json:"priority"`
	BlockedBy []string `json:"blocked_by,omitempty"`
	// Acceptance is what a person checks the result against. Empty means no review.
	Acceptance string `json:"acceptance,omitempty"`
	// BudgetNano is in billionths of a dollar, for each run of a recurring task. Zero means the default.
	BudgetNano int64 `json:"budget_nano_usd,omitempty"`
	// ReportTo is where the result goes. Zero means to the operators.
	ReportTo relay.Address `json:"report_to,omitzero"`
	// Run is the runbook that the task calls, in place of having an assignee.
	Run *RunbookCall `json:"run,omitempty"`
	// Remind means that Text itself goes to ReportTo when it is due, in place of having an assignee.
	Remind bool `json:"reminder,omitempty"`
	// Options are the answers that a question offers, as [CleanOptions] returns them.
	Options []string `json:"options,omitempty"`
}

// A WaitFor says how many of a collector's parts must be done.
type WaitFor string

// The rules of a collector. The empty one is All.
const (
	All      WaitFor = "all"
	First    WaitFor = "first"
	Majority WaitFor = "majority"
)

func (w WaitFor) needed(parts int) int {
	switch w {
	case First:
		return 1
	case Majority:
		return parts/2 + 1
	}
	return parts
}

// Check refuses a spec that cannot be carried out, with a [refusal.Error].
func (s *Spec) Check() error {
	switch {
	case s.Run != nil && len(s.Assignees) > 0:
		return refusal.Errorf("a task has an assignee or calls a runbook (run), not both; remove one")
	case s.Remind && strings.TrimSpace(s.Text) == "":
		return refusal.Errorf("say what the reminder is about")
	case s.Remind && utf8.RuneCountInString(s.Text) > reminderLength:
		return refusal.Errorf("a reminder can have %d characters at most; shorten it", reminderLength)
	case s.Run == nil && !s.Remind && len(s.Assignees) == 0:
		return refusal.Errorf("say who is to do it")
	case len(s.Assignees) > maxAssignees:
		return refusal.Errorf("a task can have %d assignees at most, and this has %d", maxAssignees, len(s.Assignees))
	case len(slices.Compact(slices.Sorted(slices.Values(s.Assignees)))) < len(s.Assignees):
		return refusal.Errorf("an assignee is named twice; name each once")
	case s.Run == nil && strings.TrimSpace(s.Text) == "":
		return refusal.Errorf("say what %s is to do", strings.Join(s.Assignees, ", "))
	case len(s.Text)+len(s.Acceptance) > maxTextBytes:
		return refusal.Errorf("the text is over %d KiB; put the details in a file", maxTextBytes>>10)
	case len(s.BlockedBy) > maxBlockers:
		return refusal.Errorf("a task can be blocked by %d others at most", maxBlockers)
	case s.Schedule != "" && !s.At.IsZero():
		return refusal.Errorf("a task has a schedule or a time (at), not both; remove one")
	case s.OnlyWhenOpen != "" && s.OnlyOnOpenDays != "":
		return refusal.Errorf("a task has only_when_open or only_on_open_days, not both; remove one")
	case s.BudgetNano > 0 && s.BudgetNano < int64(len(s.Assignees)):
		return refusal.Errorf("the budget is too small to share")
	case s.Schedule != "":
		_, err := s.Timetable()
		return err
	}
	return nil
}

// Timetable returns the parsed schedule of a recurring task.
func (s *Spec) Timetable() (schedule.Schedule, error) {
	zone, err := text.Zone(cmp.Or(s.Timezone, "UTC"))
	if err != nil {
		return schedule.Schedule{}, err
	}
	return schedule.Parse(s.Schedule, zone)
}

// Agents returns the ids of the agents among the assignees.
func (s *Spec) Agents() []string {
	var agents []string
	for _, assignee := range s.Assignees {
		if id := strings.TrimPrefix(assignee, freshPrefix); !strings.HasPrefix(id, "@") {
			agents = append(agents, id)
		}
	}
	return agents
}

func (s *Spec) kind() Kind {
	switch {
	case s.Schedule != "":
		return Recurring
	case s.Remind:
		return Reminder
	case s.Run != nil:
		return Runbook
	case len(s.Assignees) > 1:
		return Collector
	case len(s.Agents()) == 0:
		return ForPerson
	}
	return Work
}

func (s *Spec) assignee() string {
	if s.Remind {
		return Reminders
	}
	if s.Run != nil {
		return runbookPrefix + s.Run.Runbook
	}
	return strings.ReplaceAll(strings.Join(s.Assignees, ","), freshPrefix, "")
}
