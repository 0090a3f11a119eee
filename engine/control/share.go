package control

import (
	"bytes"
	"errors"
	"io/fs"
	"path"
	"strings"

	"countersign/engine/agent"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/undo"
	"countersign/engine/internal/workspace"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
)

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
