package workflow

import (
	"maps"
	"slices"
	"strings"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/markup"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
	"countersign/taskboard"
)

// A removal collects what has ended because people lost their listing, an account, their role or a group.
type removal struct {
	*Workflow
	tx *store.Tx
	by audit.Actor

	paused, canceled, withdrawn, askedAgain, revoked, orphaned, commented []string
	// voided are the lines of the report that modules have added.
	voided []string
	runs   int
}

// ChangePeople makes a change to the list of people, and then ends all that rests on the requests or
// approvals of those who lost a right by it. Those named in out count as removed even if
// they stay listed. It tells the approvers what has ended, and returns that in sentences.
func (w *Workflow) ChangePeople(tx *store.Tx, change func() error, out ...string) ([]string, error) {
	before, err := people.All(tx)
	if err != nil {
		return nil, err
	}
	if err := change(); err != nil {
		return nil, err
	}
	after, err := people.All(tx)
	if err != nil {
		return nil, err
	}
	r := &removal{Workflow: w, tx: tx, by: audit.System("people")}
	losses := lossesBetween(before, after)
	for _, name := range out {
		losses[name] = loss{out: true, unlisted: losses[name].unlisted}
		if err := approvals.VoidVotesOf(tx, name); err != nil {
			return nil, err
		}
	}
	losers := slices.Sorted(maps.Keys(losses))
	for _, name := range losers {
		if err := r.endWorkOf(name, losses[name]); err != nil {
			return nil, err
		}
	}
	if err := r.voidConsent(len(losers) > 0); err != nil {
		return nil, err
	}
	report := r.report()
	unmetBefore := w.Settings().UnmetRules(before)
	for _, problem := range w.Settings().UnmetRules(after) {
		if len(losers) > 0 && !slices.Contains(unmetBefore, problem) {
			report = append(report, problem+" Name another approver there.")
		}
	}
	return report, w.tellOfRemoval(tx, losers, report)
}

// A loss is what a person no longer has. If it is zero, that is only the role of approver, or a place in a group.
type loss struct {
	// out means that all their requests end. Unless they are unlisted too, they stay listed because settings name them.
	out, unlisted bool
	// channels are those on which their account is gone, or is another now.
	channels []string
}

// cause says why the loss ends what the person asked for on a channel, or returns "".
func (l loss) cause(name, channel string) string {
	switch {
	case l.out:
		return name + ", who asked for it, was removed"
	case slices.Contains(l.channels, channel):
		return "the account of " + name + " on " + channel + ", which asked for it, was removed"
	}
	return ""
}

func lossesBetween(before, after []people.Person) map[string]loss {
	now, losses := map[string]people.Person{}, map[string]loss{}
	for _, p := range after {
		now[p.Name] = p
	}
	for _, was := range before {
		is, listed := now[was.Name]
		l := loss{out: !listed, unlisted: !listed}
		for channel, account := range was.Accounts {
			if is.Accounts[channel] != account {
				l.channels = append(l.channels, channel)
			}
		}
		leftGroup := slices.ContainsFunc(was.Groups, func(group string) bool { return !slices.Contains(is.Groups, group) })
		if l.out || l.channels != nil || leftGroup || was.Role == people.Approver && is.Role != people.Approver {
			losses[was.Name] = l
		}
	}
	return losses
}

// endWorkOf ends all that a person has asked for if they are out, and otherwise what they
// asked for through an account that they no longer have.
func (r *removal) endWorkOf(name string, l loss) error {
	if err := r.endTasksOf(name, l); err != nil {
		return err
	}
	conversations, err := journal.ChatsOf(r.tx, name)
	if err != nil {
		return err
	}
	for _, c := range conversations {
		if why := l.cause(name, c.With.Channel); why != "" {
			if err := r.endChat(c, why); err != nil {
				return err
			}
		}
	}
	if !l.out && l.channels == nil {
		return nil
	}
	if err := r.dropCommentsOf(name); err != nil || !l.unlisted {
		return err
	}
	return r.archivePerson(r.tx, name)
}

// dropCommentsOf keeps agents from following what a person has added to other people's tasks.
func (r *removal) dropCommentsOf(name string) error {
	actor := audit.Person(name, "", "").Name
	tasks, err := taskboard.DropCommentsBy(r.tx, actor)
	if err != nil {
		return err
	}
	r.commented = append(r.commented, tasks...)
	return journal.WithdrawWordsOf(r.tx, actor)
}

func (r *removal) endTasksOf(name string, l loss) error {
	tasks, err := taskboard.OpenOf(r.tx, name)
	if err != nil {
		return err
	}
	for _, t := range tasks {
		var why string
		if t.Requester == name {
			why = l.cause(name, t.GivenOn())
		} else if l.out && (t.Kind == taskboard.Recurring || t.Remind) && t.ReportTo.Person == name {
			why = "it reports to " + name + ", who was removed"
		}
		// It may have ended with its parent.
		if t, err = taskboard.Get(r.tx, t.ID); err != nil {
			return err
		}
		switch {
		case t.Status.Ended() || t.Kind == taskboard.Action:
		case why != "" && t.Kind == taskboard.Recurring && !t.Remind: // nobody would take a reminder over
			r.paused, err = append(r.paused, t.ID), taskboard.Pause(r.tx, r.by, t, why)
		case why != "":
			r.canceled, err = append(r.canceled, t.ID), r.EndTask(r.tx, r.by, t.ID, taskboard.Canceled, why)
		case l.out && t.Assignee == "@"+name:
			r.orphaned = append(r.orphaned, t.ID)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// endChat stops a conversation's run, withdraws its calls and closes it, so that a namesake starts afresh.
func (r *removal) endChat(c journal.Conversation, why string) error {
	waiters, err := approvals.ChatWaiters(r.tx, c.ID)
	if err != nil {
		return err
	}
	for _, waiter := range waiters {
		left, err := r.Approvals.Abandon(r.tx, r.by, waiter, why)
		if err != nil {
			return err
		}
		for _, a := range left {
			if !a.Withdrawn {
				continue
			}
			r.withdrawn = append(r.withdrawn, a.ID)
			if err := r.endActionTask(r.tx, r.by, a.ID, taskboard.Canceled, why); err != nil {
				return err
			}
		}
	}
	stopped, err := journal.Shut(r.tx, c.ID, why)
	if stopped {
		r.runs++
		r.tx.Wake(Topic)
	}
	return err
}

// voidConsent takes back the grants, votes and stored approvals of those who may no longer give them.
func (r *removal) voidConsent(someoneLost bool) error {
	grants, err := approvals.RevokeVoidGrants(r.tx)
	if err != nil {
		return err
	}
	for _, g := range grants {
		r.revoked = append(r.revoked, g.ID)
	}
	for _, hook := range r.Hooks.ConsentHolders {
		heading, names, err := hook.VoidConsent(r.tx, r.by)
		if err != nil {
			return err
		}
		r.voided = append(r.voided, listLine(names, heading+": ", "")...)
	}
	if err := r.Board().Reissue(r.tx); err != nil {
		return err
	}
	if err := r.Approvals.Reissue(r.tx); err != nil || !someoneLost {
		return err
	}
	approved, err := approvals.InState(r.tx, approvals.Approved, -1)
	if err != nil {
		return err
	}
	for _, p := range approved {
		again, err := r.AskAgainIfVoid(r.tx, p)
		if err != nil {
			return err
		}
		if again {
			r.askedAgain = append(r.askedAgain, p.ID)
		}
	}
	return nil
}

const maxRemovalItems = 20

func listLine(ids []string, before, after string) []string {
	if len(ids) == 0 {
		return nil
	}
	list := strings.Join(ids[:min(len(ids), maxRemovalItems)], ", ")
	if more := len(ids) - maxRemovalItems; more > 0 {
		list += " and " + text.Count(more, "other")
	}
	return []string{before + list + "." + after}
}

func (r *removal) report() []string {
	lines := slices.Concat(
		listLine(r.paused, "Schedules paused: ", " An approver who reopens one takes it over."),
		listLine(r.canceled, "Tasks canceled: ", ""),
		listLine(r.withdrawn, "Calls withdrawn: ", ""),
		listLine(r.askedAgain, "Approvals void, and asked for again: ", ""),
		listLine(r.revoked, "Grants revoked: ", ""),
		r.voided,
		listLine(r.commented, "Their comments are deleted from: ", ""),
		listLine(r.orphaned, "Tasks that were theirs to do, and still wait: ", " Finish or cancel them."))
	if r.runs > 0 {
		lines = append(lines, "Stopped: "+text.Count(r.runs, "run")+".")
	}
	return lines
}

func (w *Workflow) tellOfRemoval(tx *store.Tx, names, report []string) error {
	if len(report) == 0 {
		return nil
	}
	headline := "⚠️ Access has ended for someone who was removed earlier"
	if len(names) > 0 {
		headline = "⚠️ Access has changed for " + strings.Join(names, ", ")
	}
	lines := []channel.Block{relay.Line(relay.Strong(headline))}
	for _, line := range report {
		lines = append(lines, relay.Line(markup.Visible(line)))
	}
	if err := audit.Append(tx, audit.System("people"), "person.work_ended", strings.Join(names, ", "), audit.Detail{"report": report}); err != nil {
		return err
	}
	return w.Outbox.Notify(tx, relay.Outgoing{Kind: relay.Notice, Text: channel.Text{relay.Lines(lines...)}})
}
