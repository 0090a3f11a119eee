package workflow

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"countersign/approvals"
	"countersign/channel/people"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/audit"
	"countersign/taskboard"
)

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
