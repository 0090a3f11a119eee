package taskfile

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"countersign/channel/relay"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
	"countersign/taskboard/calendar"
	"countersign/taskboard/schedule"
)

const (
	defaultAcceptance = "The result does what the task asks."
	longestSetting    = 256
	// placeholder fills the required fields of a spec until their values are known.
	placeholder = "default"
)

// keys are in the order they are applied: the zone before the times.
var keys = []string{
	"title", "assignee", "run", "timezone", "schedule", "at", "only_when_open", "only_on_open_days", "catch_up", "max_data_age",
	"report_to", "priority", "blocked_by", "wait_for", "acceptance", "budget_usd",
}

func suggestKey(typed string) string {
	meant := map[string]string{
		"cron": "schedule", "every": "schedule", "agent": "assignee", "owner": "assignee", "name": "title",
		"tz": "timezone", "time": "at", "date": "at", "due": "at", "depends_on": "blocked_by", "notify": "report_to",
		"runbook": "run", "command": "run", "calendar": "only_when_open", "market": "only_when_open", "exchange": "only_when_open",
		"trading_days": "only_on_open_days", "only_on_trading_days": "only_on_open_days", "holidays": "only_on_open_days",
	}
	return text.Suggest(cmp.Or(meant[typed], typed), keys)
}

// A specBuilder holds a spec while the file's keys are applied to it.
type specBuilder struct {
	taskboard.Spec
	Context
	hasAssignee bool
}

func (f *File) parse(text string, c Context) error {
	entries, body, bodyLine, err := f.split(text)
	if err != nil {
		return err
	}
	c.Zone = cmp.Or(c.Zone, time.UTC)
	s := specBuilder{taskboard.Spec{Text: placeholder, Assignees: []string{placeholder}}, c, f.lines["assignee"] != 0}
	slices.SortFunc(entries, func(a, b entry) int { return slices.Index(keys, a.key) - slices.Index(keys, b.key) })
	for _, e := range entries {
		// Checking after each key finds the line that breaks a rule.
		if err := cmp.Or(s.apply(e), s.Check()); err != nil {
			return f.blameLine(e.line, err)
		}
	}
	if err := s.checkCalendar(); err != nil {
		return f.blameLine(max(f.lines["only_when_open"], f.lines["only_on_open_days"]), err)
	}
	switch {
	case s.hasAssignee || s.Run != nil:
	case c.DefaultAgent != "":
		s.Assignees = []string{c.DefaultAgent}
	case !c.AnyNames:
		return f.blameLine(1, refusal.Errorf("there is no assignee, and no default agent; add a line such as assignee: @human, or name an agent there"))
	}
	if s.Text = cmp.Or(body, s.Title); trim(s.Text) == "" && s.Run == nil {
		return f.blameLine(bodyLine-1, refusal.Errorf("the task says nothing; write what is to be done below this line, or give it a title"))
	}
	f.Spec = s.Spec
	return f.blameLine(bodyLine, f.Spec.Check())
}

// checkCalendar accepts a calendar that has run out. That is no fault of the file, and pauses the task.
func (s *specBuilder) checkCalendar() error {
	if s.Calendar() == "" {
		return nil
	}
	s.Timezone = s.Zone.String() // it decides on which day a time falls
	if s.FindCalendar == nil {
		return nil
	}
	err := s.CheckCalendar(s.FindCalendar, time.Now())
	if _, ranOut := errors.AsType[*calendar.RangeError](err); ranOut || errors.Is(err, ErrReported) {
		return nil
	}
	return err
}

func (s *specBuilder) apply(e entry) error {
	values, isList, err := e.values()
	switch {
	case err != nil:
		return err
	case e.key == "blocked_by":
		s.BlockedBy, err = blockers(values)
	case len(values) == 0:
		err = refusal.Errorf("%s has an empty list; fill it, or remove the line", e.key)
	case e.key == "assignee":
		err = s.assign(values)
	case e.key == "acceptance" && isList:
		s.Acceptance = "- " + strings.Join(values, "\n- ")
	case isList:
		err = refusal.Errorf("%s takes one value, not a list; write it after the colon, without brackets", e.key)
	case e.key == "run":
		err = s.call(values[0])
	case !e.isProse() && len(values[0]) > longestSetting:
		err = refusal.Errorf("%s is too long; keep it to %d characters", e.key, longestSetting)
	default:
		err = s.set(e.key, values[0])
	}
	return err
}

func (s *specBuilder) set(key, value string) (err error) {
	switch key {
	case "title":
		s.Title = strings.Join(strings.Fields(value), " ")
	case "timezone":
		s.Zone, err = text.Zone(value)
	case "schedule":
		s.Schedule, s.Timezone = strings.Join(strings.Fields(value), " "), s.Zone.String()
		_, err = schedule.Parse(s.Schedule, s.Zone)
	case "at":
		s.At, err = schedule.ParseTime(value, s.Zone)
	case "only_when_open":
		s.OnlyWhenOpen, err = calendar.ParseName(value)
	case "only_on_open_days":
		s.OnlyOnOpenDays, err = calendar.ParseName(value)
	case "catch_up":
		s.CatchUp, err = taskboard.ParseCatchUp(value)
	case "max_data_age":
		s.MaxDataAge, err = text.ParseDuration(value)
	case "report_to":
		if s.AnyNames {
			s.ReportTo, err = relay.ParseAddress(value)
		} else {
			s.ReportTo, err = s.Names.Address(value)
		}
	case "priority":
		s.Priority, err = taskboard.ParsePriority(value)
	case "wait_for":
		s.WaitFor, err = taskboard.ParseWaitFor(value)
	case "acceptance":
		s.Acceptance = acceptance(value)
	case "budget_usd":
		s.BudgetNano, err = taskboard.ParseBudget(value)
	}
	return err
}

var (
	nameSeparator = regexp.MustCompile(`[,\s]+`)
	wellFormed    = text.Pattern(`^(@new:|@)?[\pL\d_][\pL\pM\d._-]*$`)
)

func names(values []string) []string {
	return strings.Fields(nameSeparator.ReplaceAllString(strings.ToLower(strings.Join(values, " ")), " "))
}

func (s *specBuilder) assign(values []string) (err error) {
	s.Assignees = names(values)
	for _, name := range s.Assignees {
		if !wellFormed().MatchString(name) {
			return refusal.Errorf("%q is not an assignee; write it like ops, @new:ops, @human or [ops, @alice]", text.Line(name, 40))
		}
	}
	if !s.AnyNames {
		s.Assignees, err = s.Names.Assignees(s.Assignees...)
	}
	return err
}

func (s *specBuilder) call(typed string) error {
	call, err := taskboard.ParseRunbookCall(typed)
	if err != nil {
		return err
	}
	if s.Run = &call; !s.hasAssignee {
		s.Assignees = nil
	}
	if s.CheckCall == nil {
		return nil
	}
	return s.CheckCall(call)
}

func blockers(values []string) ([]string, error) {
	var ids []string
	seen := map[string]bool{}
	for _, name := range names(values) {
		id := strings.TrimSuffix(name, ".md")
		if !wellFormed().MatchString(id) || id[0] == '@' {
			return nil, refusal.Errorf("%q is not a task's id; give the names of the files, like [backup, report]", text.Line(name, 40))
		}
		if !seen[id] {
			ids, seen[id] = append(ids, id), true
		}
	}
	return ids, nil
}

var yesOrNo = regexp.MustCompile(`(?i)^(?:(true|yes|on)|false|no|off|none)(?:\s+#.*)?$`)

func acceptance(value string) string {
	switch match := yesOrNo.FindStringSubmatch(value); {
	case match == nil:
		return value
	case match[1] != "":
		return defaultAcceptance
	}
	return ""
}
