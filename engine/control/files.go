package control

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"countersign/channel/relay"
	"countersign/engine/agent"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/undo"
	"countersign/engine/internal/workspace"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
)

// maxRunsSearched is how many of the newest runs with file changes are searched for a person's.
const maxRunsSearched = 1000

// An Undo is a person's request to take a run's file changes back, and how it ended.
type Undo = undo.Request

// A FileChange is what a run has done to one file.
type FileChange = undo.Change

// UndoDone is the state of an [Undo] that has taken everything back.
const UndoDone = undo.Done

// RunFiles is what a run has done to files, for as long as that is kept.
type RunFiles struct {
	Changes []FileChange `json:"file_changes"`
	// Notes say why Changes may be incomplete, or may hold the changes of others.
	Notes []string `json:"file_notes,omitempty"`
	Undos []Undo   `json:"undos,omitempty"`
}

// FilesOf returns a run's file changes. It names private files too.
func (c *Control) FilesOf(q store.Querier, run Run) (files RunFiles, err error) {
	files.Changes = []FileChange{}
	if a := c.Agents().Get(run.Agent); a != nil {
		if files.Changes, files.Notes, err = undo.Changes(a.Trash(), undo.Key(run.ID, run.StartedAt)); err != nil {
			return files, err
		}
	}
	files.Undos, err = undo.RequestsOf(q, run)
	return files, err
}

// Undo asks for the file changes of a run, or of an earlier undo, to be taken back. The
// service does so after the transaction, and posts the outcome to replyTo if that is given.
func (c *Control) Undo(tx *store.Tx, by Actor, id string, replyTo relay.Address) (Undo, error) {
	run, subject, err := undo.Subject(tx, id)
	if refusal.Is(err) && !replyTo.IsZero() {
		return Undo{}, refusal.Errorf("there is no run %q; undo alone lists the runs that changed files", text.Line(id, 40))
	}
	if err != nil {
		return Undo{}, err
	}
	conversation, err := journal.ConversationOf(tx, run.ID)
	if err != nil {
		return Undo{}, err
	}
	if conversation.With.Person != by.Person.Name {
		if err := by.MustBeApprover("undo someone else's run"); err != nil {
			return Undo{}, err
		}
	}
	if run.State == journal.Running {
		return Undo{}, refusal.Errorf("%s is still running; wait for it, or stop it first", run.ID)
	}
	return undo.Ask(tx, run, Undo{Subject: subject, Person: by.Person.Name, Actor: by.Audit, ReplyTo: replyTo})
}

// FinishUndo carries out an undo that has been asked for, whether or not the service is
// running, and returns it with its outcome.
func (c *Control) FinishUndo(ctx context.Context, db *store.DB, id string) (Undo, error) {
	if err := (undo.Worker{DB: db, Workflow: c.Workflow}).CarryOutAll(ctx); err != nil {
		return Undo{}, err
	}
	return undo.Get(db, id)
}

// An Undoable is a run that has changed files.
type Undoable struct {
	Run
	// First are its first few changes.
	First []FileChange
	// Undone means that the last undo has taken them back.
	Undone bool
}

// Undoables returns the newest runs with file changes that the actor may undo. One from a
// direct chat is listed only for its owner, and only if the list goes to a direct chat.
func (c *Control) Undoables(q store.Querier, by Actor, direct bool, limit int) (found []Undoable, err error) {
	var logs []undo.Log
	for _, a := range c.Agents().Agents {
		logs = append(logs, undo.Logs(a.Trash())...)
	}
	slices.SortFunc(logs, func(a, b undo.Log) int { return cmp.Compare(b.Number, a.Number) })
	for _, log := range logs[:min(len(logs), maxRunsSearched)] {
		conversation, err := journal.ConversationOf(q, log.Run)
		if err != nil {
			return nil, err
		}
		own, private := conversation.With.Person == by.Person.Name, conversation.Owner() != ""
		if conversation.ID == 0 || private && (!own || !direct) || !own && !by.IsApprover() {
			continue
		}
		u, err := c.undoable(q, log)
		if err != nil {
			return nil, err
		}
		if len(u.First) > 0 {
			found = append(found, u)
		}
		if len(found) == limit {
			break
		}
	}
	return found, nil
}

func (c *Control) undoable(q store.Querier, log undo.Log) (u Undoable, err error) {
	if u.Run, err = journal.GetRun(q, log.Run); err != nil {
		return u, err
	}
	a := c.Agents().Get(u.Agent)
	if a == nil {
		return u, nil
	}
	if u.First, err = undo.FirstChanges(a.Trash(), undo.Key(u.ID, u.StartedAt)); err != nil {
		return u, err
	}
	undos, err := undo.RequestsOf(q, u.Run)
	u.Undone = len(undos) > 0 && undos[len(undos)-1].Subject == u.ID && undos[len(undos)-1].State == undo.Done
	return u, err
}

const maxPrivateListed = 1000

// PrivateFiles returns the files at the top of the actor's private folder with an agent.
func (*Control) PrivateFiles(by Actor, a *agent.Agent) (names []string, err error) {
	if !workspace.HasFiles(a.Private(by.Person.Name)) {
		return nil, nil
	}
	folder, err := workspace.Open(a.Private(by.Person.Name))
	if err != nil {
		return nil, refusal.Error(err.Error())
	}
	defer folder.Close()
	entries, _, err := folder.List(".", maxPrivateListed)
	if err != nil {
		return nil, refusal.Error(err.Error())
	}
	for _, entry := range entries {
		if entry.Mode().IsRegular() {
			names = append(names, entry.Name())
		}
	}
	return names, nil
}

// ShareFile copies one of the actor's private files to the agent's uploads, and returns its path
// there. No tool does this, so that neither a model nor an approver can decide it for the owner.
func (c *Control) ShareFile(tx *store.Tx, by Actor, a *agent.Agent, name string) (string, error) {
	name = strings.TrimPrefix(name, workspace.PrivateUploads+"/")
	missing := refusal.Errorf("you have no private file %q with %s; share alone lists them, and agent NAME chooses another agent",
		text.Line(name, 100), a.ID)
	if !workspace.HasFiles(a.Private(by.Person.Name)) {
		return "", missing
	}
	if err := a.CheckWorkspace(); err != nil {
		return "", refusal.Error(err.Error())
	}
	content, err := workspace.Read(a.Private(by.Person.Name), name, workspace.MaxUploadBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return "", missing
	}
	if err != nil {
		return "", refusal.Error(err.Error())
	}
	// Code that is running could move the file out of the uploads, where it counts as foreign.
	if err := taint.WorkspaceOf(c.Agents(), a).Expose(tx, taint.Upload); err != nil {
		return "", err
	}
	shared, err := workspace.SaveUpload(a.Workspace(), path.Base(name), bytes.NewReader(content), workspace.MaxUploadBytes)
	if err != nil {
		return "", refusal.Errorf("it could not be shared: %v", err)
	}
	undo.Arrived(a.Workspace(), a.Trash(), shared)
	if err := taint.WorkspaceOf(c.Agents(), a).Uploaded(tx, shared); err != nil {
		return "", err
	}
	return shared, audit.Append(tx, by.Audit, "file.shared", a.ID, audit.Detail{"path": shared})
}
