package taskfile

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"countersign/channel/relay"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
	"countersign/taskboard/schedule"
)

const (
	defaultAcceptance = "The result does what the task asks."
	longestSetting    = 256
	// standIn fills what a spec must have while that is not known.
	standIn = "default"
)

// keys are in the order they are applied: the zone before the times.
var keys = []string{"title", "assignee", "timezone", "schedule", "at", "catch_up", "report_to", "priority", "blocked_by", "wait_for", "acceptance", "budget_usd"}

func suggestKey(typed string) string {
	meant := map[string]string{
		"cron": "schedule", "every": "schedule", "agent": "assignee", "owner": "assignee", "name": "title",
		"tz": "timezone", "time": "at", "date": "at", "due": "at", "depends_on": "blocked_by", "notify": "report_to",
	}
	return text.Suggest(cmp.Or(meant[typed], typed), keys)
}

// A draft is a spec while its keys are applied.
type draft struct {
	taskboard.Spec
	Context
}

func (f *File) parse(text string, c Context) error {
	entries, body, bodyLine, err := f.split(text)
	if err != nil {
		return err
	}
	c.Zone = cmp.Or(c.Zone, time.UTC)
	d := draft{taskboard.Spec{Text: standIn, Assignees: []string{standIn}}, c}
	slices.SortFunc(entries, func(a, b entry) int { return slices.Index(keys, a.key) - slices.Index(keys, b.key) })
	for _, e := range entries {
		// Checking after each key finds the line that breaks a rule.
		if err := cmp.Or(d.apply(e), d.Check()); err != nil {
			return f.blameLine(e.line, err)
		}
	}
	switch {
	case f.lines["assignee"] != 0:
	case c.DefaultAgent != "":
		d.Assignees = []string{c.DefaultAgent}
	case !c.AnyNames:
		return f.blameLine(1, refusal.Errorf("there is no assignee, and no default agent; add a line such as assignee: @human, or name an agent there"))
	}
	if d.Text = cmp.Or(body, d.Title); trim(d.Text) == "" {
		return f.blameLine(bodyLine-1, refusal.Errorf("the task says nothing; write what is to be done below this line, or give it a title"))
	}
	f.Spec = d.Spec
	return f.blameLine(bodyLine, f.Spec.Check())
}

func (d *draft) apply(e entry) error {
	values, isList, err := e.values()
	switch {
	case err != nil:
		return err
	case e.key == "blocked_by":
		d.BlockedBy, err = blockers(values)
	case len(values) == 0:
		err = refusal.Errorf("%s has an empty list; fill it, or remove the line", e.key)
	case e.key == "assignee":
		err = d.assign(values)
	case e.key == "acceptance" && isList:
		d.Acceptance = "- " + strings.Join(values, "\n- ")
	case isList:
		err = refusal.Errorf("%s takes one value, not a list; write it after the colon, without brackets", e.key)
	case !e.isProse() && len(values[0]) > longestSetting:
		err = refusal.Errorf("%s is too long; keep it to %d characters", e.key, longestSetting)
	default:
		err = d.set(e.key, values[0])
	}
	return err
}

func (d *draft) set(key, value string) (err error) {
	switch key {
	case "title":
		d.Title = strings.Join(strings.Fields(value), " ")
	case "timezone":
		d.Zone, err = text.Zone(value)
	case "schedule":
		d.Schedule, d.Timezone = strings.Join(strings.Fields(value), " "), d.Zone.String()
		_, err = schedule.Parse(d.Schedule, d.Zone)
	case "at":
		d.At, err = schedule.ParseTime(value, d.Zone)
	case "catch_up":
		d.CatchUp, err = taskboard.ParseCatchUp(value)
	case "report_to":
		if d.AnyNames {
			d.ReportTo, err = relay.ParseAddress(value)
		} else {
			d.ReportTo, err = d.Names.Address(value)
		}
	case "priority":
		d.Priority, err = taskboard.ParsePriority(value)
	case "wait_for":
		d.WaitFor, err = taskboard.ParseWaitFor(value)
	case "acceptance":
		d.Acceptance = acceptance(value)
	case "budget_usd":
		d.BudgetNano, err = taskboard.ParseBudget(value)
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

func (d *draft) assign(values []string) (err error) {
	d.Assignees = names(values)
	for _, name := range d.Assignees {
		if !wellFormed().MatchString(name) {
			return refusal.Errorf("%q is not an assignee; write it like ops, @new:ops, @human or [ops, @alice]", text.Line(name, 40))
		}
	}
	if !d.AnyNames {
		d.Assignees, err = d.Names.Assignees(d.Assignees...)
	}
	return err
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
