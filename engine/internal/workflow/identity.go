package workflow

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"countersign/approvals"
	"countersign/channel/people"
	"countersign/engine/internal/identity"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/audit"
	"countersign/taskboard"
)

// changesListed is how many changes of the agents' folders one notice names. The audit has all.
const changesListed = 10

// FollowFolders brings what is stored into line with the agents' folders, and tells people.
// No run or call of an agent that the plan moves may be under way.
func (w *Workflow) FollowFolders(tx *store.Tx, plan *identity.Plan) error {
	by := audit.System("agents")
	if len(plan.Moves) > 0 {
		if err := w.moveAgents(tx, by, plan); err != nil {
			return err
		}
	}
	arrivals, err := plan.Record(tx)
	if err != nil {
		return err
	}
	var changes []folderChange
	for _, m := range plan.Moves {
		changes = append(changes, changeOfMove(m))
	}
	for _, a := range arrivals {
		changes = append(changes, changesOfArrival(a)...)
	}
	return w.announceChanges(tx, by, changes)
}

func (w *Workflow) moveAgents(tx *store.Tx, by audit.Actor, plan *identity.Plan) error {
	// The audit keeps the old ids, so the detectors read it to its end first.
	if err := w.Watch(tx); err != nil {
		return err
	}
	askAgain, err := w.withdrawQuestions(tx, by, plan.Moves)
	if err != nil {
		return err
	}
	if err := w.Approvals.WhileRenaming(tx, by, func() error { return plan.Rename(tx, w.renameInModules) }); err != nil {
		return err
	}
	for _, q := range askAgain {
		if _, err := w.AskToQuarantine(tx, q.from, q.agent, q.grounds); err != nil {
			return err
		}
	}
	tx.Wake(Topic)
	tx.Wake(taskboard.SchedulerTopic)
	return nil
}

func (w *Workflow) renameInModules(tx *store.Tx, from, to string) error {
	for _, hook := range w.Hooks.Renamers {
		if err := hook.RenameAgent(tx, from, to); err != nil {
			return err
		}
	}
	return nil
}

type quarantineCard struct{ from, agent, grounds string }

// withdrawQuestions withdraws the open budget and quarantine questions about agents that move, as they hold the old
// name. It returns the quarantine questions, which must be put again. A parked run asks for its raise again by itself.
func (w *Workflow) withdrawQuestions(tx *store.Tx, by audit.Actor, moves []identity.Move) ([]quarantineCard, error) {
	pending, err := approvals.InState(tx, approvals.Pending, -1)
	if err != nil {
		return nil, err
	}
	var askAgain []quarantineCard
	for _, p := range pending {
		about := p.Precondition
		r, isRaise := raiseOf(p)
		if isRaise {
			about = r.Agent
		}
		isQuarantine := p.Kind() == approvals.Question && p.Tool == quarantineQuestion
		i := slices.IndexFunc(moves, func(m identity.Move) bool { return m.From == about })
		if !isRaise && !isQuarantine || i < 0 {
			continue
		}
		if _, err := w.Approvals.Withdraw(tx, by, p.ID, about+" is now called "+moves[i].To); err != nil {
			return nil, err
		}
		if isRaise {
			if err := r.ForgetQuestion(tx); err != nil {
				return nil, err
			}
			continue
		}
		var args struct{ Question string }
		if err := json.Unmarshal(p.Args, &args); err != nil {
			return nil, err
		}
		askAgain = append(askAgain, quarantineCard{p.Trigger, moves[i].To, strings.TrimPrefix(args.Question, quarantineLead(about))})
	}
	return askAgain, nil
}

// A folderChange is an audit row, and a sentence for people.
type folderChange struct {
	action, agent string
	detail        audit.Detail
	text          string
}

func changeOfMove(m identity.Move) folderChange {
	c := folderChange{agent: m.To, detail: audit.Detail{"from": m.From}}
	switch {
	case identity.IsGone(m.To):
		c.action = "agent.removed"
		c.text = fmt.Sprintf("The folder of the agent %s is gone. What is known of it is kept as %s, and comes back with the folder.", m.From, m.To)
	case identity.IsGone(m.From):
		c.action = "agent.returned"
		c.text = fmt.Sprintf("The agent %s is back, with all that was kept as %s.", m.To, m.From)
	default:
		c.action = "agent.renamed"
		c.text = fmt.Sprintf("The agent %s is now called %s, and keeps all that is known of it. Change settings and task files that name %[1]s.", m.From, m.To)
	}
	return c
}

func changesOfArrival(a identity.Arrival) (changes []folderChange) {
	if a.Namesake != "" {
		text := fmt.Sprintf("%s is a new agent. It has no grant, script, secret, memory or conversation of the earlier %[1]s, now %s.", a.ID, a.Namesake)
		if identity.IsGone(a.Namesake) {
			text += fmt.Sprintf(" If they are the same agent, run `countersign agent adopt %s %s` on the host.", a.ID, a.Namesake)
		}
		changes = append(changes, folderChange{"agent.replaced", a.ID, audit.Detail{"earlier": a.Namesake}, text})
	}
	if a.CopyOf != "" {
		text := fmt.Sprintf("%s is a copy of %s. Its files keep their marks, and it gains no grant, script, secret or memory.", a.ID, a.CopyOf)
		changes = append(changes, folderChange{"agent.copied", a.ID, audit.Detail{"from": a.CopyOf}, text})
	}
	return changes
}

func (w *Workflow) announceChanges(tx *store.Tx, by audit.Actor, changes []folderChange) error {
	var lines []string
	for _, c := range changes {
		if err := audit.Append(tx, by, c.action, c.agent, c.detail); err != nil {
			return err
		}
		lines = append(lines, c.text)
	}
	if len(lines) == 0 {
		return nil
	}
	if more := len(lines) - changesListed; more > 0 {
		lines = append(lines[:changesListed], fmt.Sprintf("The audit has %d more such changes.", more))
	}
	return w.Outbox.Notify(tx, Notice("", strings.Join(lines, "\n")))
}

// Removed says why a person's requests may no longer be carried out, or returns "". The channel
// is the one in whose chat they asked, if any. The operator, "", is never removed.
func Removed(q store.Querier, person, channel string) (string, error) {
	if person == "" {
		return "", nil
	}
	p, listed, err := people.ByName(q, person)
	switch {
	case err != nil:
		return "", err
	case !listed:
		return person + ", who asked for it, is no longer listed", nil
	case channel != "" && p.Accounts[channel] == "":
		return person + " asked for it on " + channel + ", and has no account there any more", nil
	}
	return "", nil
}

// RequesterRemoved is [Removed] for whoever is behind the work on a task, or else in a chat.
func RequesterRemoved(q store.Querier, c journal.Conversation, task string) (string, error) {
	if task == "" || c.With.Person == "" {
		return Removed(q, c.With.Person, c.With.Channel)
	}
	t, err := taskboard.Get(q, task)
	if err != nil {
		return "", err
	}
	return Removed(q, t.Requester, t.GivenOn())
}

// AskAgainIfVoid puts an approved call to the approvers again if one who approved it has
// been removed since, and reports whether it did.
func (w *Workflow) AskAgainIfVoid(tx *store.Tx, p approvals.Proposal) (bool, error) {
	void, err := approvals.VoidVoters(tx, p.ID)
	if err != nil || len(void) == 0 {
		return false, err
	}
	why := "the approval of " + p.ID + " by " + strings.Join(void, " and ") + " no longer counts"
	if err := w.endActionTask(tx, audit.System("people"), p.ID, taskboard.Canceled, why); err != nil {
		return false, err
	}
	if err := taskboard.Detach(tx, p.ID); err != nil {
		return false, err
	}
	return true, w.Approvals.AskAgain(tx, p, void)
}

// startOrPause starts a task that is due, but pauses a schedule whose requester has been removed.
func (w *Workflow) startOrPause(tx *store.Tx, t taskboard.Task) error {
	why, err := Removed(tx, t.Requester, t.GivenOn())
	if err != nil {
		return err
	}
	if why == "" && t.Kind == taskboard.Recurring && t.Calendar() != "" {
		return w.Calendars().Fire(tx, audit.System("schedule"), t)
	}
	if why == "" || t.Kind != taskboard.Recurring {
		return w.Board().Start(tx, audit.System("schedule"), t)
	}
	if err := taskboard.Pause(tx, audit.System("people"), t, why); err != nil {
		return err
	}
	return w.tellOfRemoval(tx, []string{t.Requester}, (&removal{paused: []string{t.ID}}).report())
}

// archivePerson moves what is private to a person who is no longer listed to a name that nobody
// can have, so that whoever is next listed under theirs inherits nothing.
func (w *Workflow) archivePerson(tx *store.Tx, name string) error {
	former := name + "~" + tx.Now.UTC().Format("20060102-150405")
	renames := []func(*store.Tx, string, string) error{journal.RenamePerson, taskboard.RenameRequester}
	for _, hook := range w.Hooks.Renamers {
		renames = append(renames, hook.RenamePerson)
	}
	for _, rename := range renames {
		if err := rename(tx, name, former); err != nil {
			return err
		}
	}
	// Before the commit, so that a kill cannot leave the files to a namesake.
	for _, a := range w.Agents().Agents {
		if err := store.Rename(a.Private(name), a.Private(former)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("set the private files of %s aside: %w", name, err)
		}
	}
	return nil
}
