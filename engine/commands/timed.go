package commands

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"countersign/channel"
	"countersign/channel/markup"
	"countersign/channel/relay"
	"countersign/engine/control"
	"countersign/engine/internal/workflow"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
	"countersign/taskboard/calendar"
	"countersign/taskboard/schedule"
)

// This file has the commands for timed tasks: schedules, reminders, and tasks that wait for their `at`.

// timedScanned is how many timed tasks the listing looks through for those that it may show.
const timedScanned = 1000

func (r *Request) schedule() (channel.Text, error) {
	spec, err := r.assignees()
	if err != nil {
		return nil, err
	}
	when, rest := cutWhen(spec.Text)
	if when == "" {
		return nil, refusal.Errorf(`write it like this: schedule ops "30 2 * * *" TEXT, with the schedule in quotes`)
	}
	spec.Text = rest
	return r.setTimed(spec, when)
}

var (
	// restOfTime starts a text that may go on saying when.
	restOfTime = regexp.MustCompile(`(?i)^(?:(?:[ap]\.?m\.?|tonight|today|tomorrow|next|every|daily|utc|(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:days?)?)` +
		`(?:[\s,]|$)|(?:and|at|on)\s+(?:\d\S*|a half|the \d\S*))`)
	trailingOptions = regexp.MustCompile(`(?i)(?:\s+(?:report_to|timezone|only_when_open|only_on_open_days)=\S+)+$`)
)

func (r *Request) remind() (channel.Text, error) {
	typed := r.Args
	if word, rest := FirstWord(typed); strings.EqualFold(word, "me") {
		typed = rest
	}
	when, rest := cutWhen(typed)
	if when == "" {
		return nil, refusal.Errorf(`write the time first, like remind 20m TEXT; other times are 18:00, tomorrow 09:00, fri 16:30, `+
			`%s 09:00, or a schedule such as "0 8 * * 1-5"`, r.Tx.Now.AddDate(0, 0, 7).Format(time.DateOnly))
	}
	if more := restOfTime.FindString(rest); more != "" && !quotedSchedule.MatchString(typed) {
		return nil, refusal.Errorf(`I read the time as %q, but %q may belong to it; write it like tomorrow 21:00 or %s 09:00, `+
			`put it in quotes if it is right, or ask the agent in your own words`, when, strings.TrimSpace(more), r.Tx.Now.AddDate(0, 0, 7).Format(time.DateOnly))
	}
	if option := trailingOptions.FindString(rest); option != "" {
		rest = strings.TrimSpace(option) + " " + strings.TrimSuffix(rest, option)
	}
	return r.setTimed(taskboard.Spec{Remind: true, Text: rest, ReportTo: r.Address()}, when)
}

// setTimed makes a timed task from a spec whose text may still start with options.
func (r *Request) setTimed(spec taskboard.Spec, when string) (_ channel.Text, err error) {
	var options timedOptions
	if spec, err = options.cutFrom(spec); err != nil {
		return nil, err
	}
	if err := spec.SetZone(options.timezone, r.Settings().ZoneOf(r.From.Name)); err != nil {
		return nil, err
	}
	// "20m" counts from when it was written, even if the service was away then.
	now := r.Tx.Now
	if !r.SentAt.IsZero() && now.Sub(r.SentAt) > time.Minute {
		now = r.SentAt
	}
	if err := spec.SetWhen(when, now); err != nil {
		return nil, err
	}
	if options.reportTo != "" {
		if spec.ReportTo, err = r.destination(options.reportTo); err != nil {
			return nil, err
		}
		spec.ReportTo = control.KeepPrivate(spec, r.From.Name, r.Place.Direct)
	}
	if err := r.By.MayReportTo(spec.ReportTo); err != nil {
		return nil, err
	}
	submitted, err := r.Control.Submit(r.Tx, r.By, control.Work{Task: spec})
	if err != nil {
		return nil, err
	}
	return r.confirm(submitted.Task, workflow.Made(submitted.Task))
}

func (r *Request) destination(typed string) (relay.Address, error) {
	names, err := r.Control.Names(r.Tx)
	if err != nil {
		return relay.Address{}, err
	}
	return control.Destination(names, typed, r.Address())
}

func (r *Request) confirm(t taskboard.Task, is string) (channel.Text, error) {
	confirmation, err := r.Workflow.Confirmation(r.Tx, t, r.Address(), is)
	if err != nil {
		return nil, err
	}
	return r.WithPauseNote(confirmation, t.Agents())
}

func (r *Request) reschedule() (channel.Text, error) {
	id, rest := FirstWord(r.Args)
	var change taskboard.Change
	var options timedOptions
	for change.When, rest = cutWhen(rest); rest != ""; {
		word, after := FirstWord(rest)
		switch {
		case strings.HasPrefix(strings.ToLower(word), "text="):
			change.Text, after = strings.TrimSpace(rest[len("text="):]), ""
		case !options.take(word):
			return nil, refusal.Errorf(`%q is neither a time nor an option; write it like reschedule %s "0 9 * * 1-5", or with 09:00, `+
				`report_to=ADDRESS, timezone=ZONE or text=TEXT`, text.Line(rest, 60), text.Line(id, 50))
		}
		rest = after
	}
	change.Timezone = options.timezone
	return r.change(id, change, options.reportTo)
}

func (r *Request) change(id string, change taskboard.Change, reportTo string) (_ channel.Text, err error) {
	if reportTo != "" {
		if change.ReportTo, err = r.destination(reportTo); err != nil {
			return nil, err
		}
	}
	return r.switchTimed(id, "changed", func(tx *store.Tx, by control.Actor, id string) (taskboard.Task, error) {
		return r.Control.Reschedule(tx, by, id, change)
	})
}

// switchTimed makes a change to a timed task and confirms it, unless that would show a room what comes from a direct chat.
func (r *Request) switchTimed(id, is string, change func(*store.Tx, control.Actor, string) (taskboard.Task, error)) (channel.Text, error) {
	t, err := taskboard.Get(r.Tx, id)
	if err != nil {
		return nil, err
	}
	if !r.Place.Direct && control.IsPrivateTask(r.Tx, t) {
		return nil, refusal.Errorf("task %s was given in a direct chat, so it is not changed from a room; send this in your direct chat", t.ID)
	}
	if t, err = change(r.Tx, r.By, t.ID); err != nil {
		return nil, err
	}
	return r.confirm(t, is)
}

// namesake points out a timed task that has the name of the agent which pause or resume was given.
func (r *Request) namesake() channel.Text {
	if t, err := taskboard.Get(r.Tx, r.Args); err == nil && t.Waits() {
		return Say("That is the agent. For the ", t.Noun(), " of that name, send ", relay.Command(r.name+" task "+t.ID), ".")
	}
	return nil
}

func (r *Request) schedules() (channel.Text, error) {
	own, err := taskboard.Timed(r.Tx, r.From.Name, timedScanned)
	if err != nil {
		return nil, err
	}
	all, err := taskboard.Timed(r.Tx, "", timedScanned)
	if err != nil {
		return nil, err
	}
	// Approvers may read other people's private ones, with task ID, but need not be shown them unasked.
	others := slices.DeleteFunc(all, func(t taskboard.Task) bool { return t.Requester == r.From.Name || t.PrivateTo() != "" })
	shown := slices.DeleteFunc(slices.Concat(own, others), func(t taskboard.Task) bool { return !r.mayShow(t) })
	var rows []channel.Block
	for _, t := range shown[:min(len(shown), ListRows+1)] {
		row, err := r.timedRow(t)
		if err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
	content := Say("There are no schedules or reminders to show. ", relay.Command("remind 20m TEXT"), " or ", relay.Command(`schedule AGENT "CRON" TEXT`), " makes one.")
	if len(rows) > 0 {
		content = append(Listing("Schedules and reminders", rows, "countersign task schedules"), relay.Line(
			relay.Command("pause ID"), ", ", relay.Command("resume ID"), ", ", relay.Command("reschedule ID WHEN"), " or ", relay.Command("cancel ID"), " changes one."))
	}
	if !r.Place.Direct {
		content = append(content, relay.Line("Those from your direct chat are listed only there."))
	}
	return content, nil
}

func (r *Request) timedRow(t taskboard.Task) (channel.Block, error) {
	head := relay.Line("• ", relay.Strong(t.ID), " · ", t.Assignee)
	if t.Remind {
		head = relay.Line("• ", relay.Strong(t.ID), " · reminder")
	}
	switch {
	case t.FromFile():
		head = relay.Line(head, " · from a file")
	case t.Requester != r.From.Name:
		head = relay.Line(head, " · by ", cmp.Or(t.Requester, t.Creator()))
	}
	words, err := r.Workflow.Describe(r.Tx, t, r.Address())
	return relay.Lines(relay.Line(head, " · ", markup.Visible(t.Title)), relay.Line("   ", words)), err
}

// timedOptions are the options of a timed task, as typed.
type timedOptions struct{ reportTo, timezone string }

// take reports whether the word is an option, and if so keeps its value.
func (o *timedOptions) take(word string) bool {
	key, value, _ := strings.Cut(word, "=")
	option := map[string]*string{"report_to": &o.reportTo, "timezone": &o.timezone, "zone": &o.timezone}[strings.ToLower(key)]
	if option == nil || value == "" {
		return false
	}
	*option = value
	return true
}

// cutFrom takes these options off the front of the text, and those of any task that stand among them.
func (o *timedOptions) cutFrom(spec taskboard.Spec) (_ taskboard.Spec, err error) {
	for {
		if !spec.Remind {
			if spec, err = withOptions(spec); err != nil {
				return spec, err
			}
		}
		word, rest := FirstWord(spec.Text)
		key, value, _ := strings.Cut(strings.ToLower(word), "=")
		switch {
		case key == "only_when_open":
			spec.OnlyWhenOpen, err = calendar.ParseName(value)
		case key == "only_on_open_days":
			spec.OnlyOnOpenDays, err = calendar.ParseName(value)
		case !o.take(word):
			return spec, nil
		}
		if err != nil {
			return spec, err
		}
		spec.Text = rest
	}
}

// quotedSchedule allows for the curly quotes that phones type.
var quotedSchedule = regexp.MustCompile("^(?s)(?:[\"“”„'‘’`]([^\"“”„'‘’`]*)[\"“”'‘’`]|(@every\\s+\\S+|@\\w+|(?:[\\d*][\\d*/,-]*\\s+){2}(?:[\\w*/,?-]+\\s+){2}[\\w*/,?#-]+))\\s*(.*)$")

// longestMoment is in words: "in 1 hour 30 minutes".
const longestMoment = 5

// cutWhen takes a time or a schedule off the front of a text. If there is none, when is empty.
func cutWhen(typed string) (when, rest string) {
	var words []string
	rest = typed
	for after := typed; after != "" && len(words) < longestMoment; {
		var word string
		word, after = FirstWord(after)
		words = append(words, strings.TrimSuffix(word, ","))
		moment := strings.Join(words, " ")
		if slices.Contains([]string{"sun", "sat", "wed"}, strings.ToLower(word)) { // at the end, it may be the text's first word
			continue
		}
		// A date alone would mean midnight, and take a mistyped time after it for text.
		if _, err := schedule.ParseMoment(moment, time.Now().UTC()); err == nil && (!strings.Contains(moment, "-") || strings.Contains(moment, ":")) {
			when, rest = moment, after
		}
	}
	if match := quotedSchedule.FindStringSubmatch(typed); when == "" && match != nil {
		return strings.TrimSpace(match[1] + match[2]), match[3]
	}
	return when, rest
}
