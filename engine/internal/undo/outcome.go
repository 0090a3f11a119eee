package undo

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"countersign/engine/internal/workspace"
	"countersign/store/refusal"
	"countersign/store/text"
)

// A State says how far a request has come.
type State string

// The states of a request.
const (
	Pending State = "pending"
	Done    State = "done"
	Partial State = "partial" // some of the changes stay
	Refused State = "refused" // nothing was changed
)

// An Outcome is how an undo ended.
type Outcome struct {
	State State `json:"state"`
	// Lines tell a person what was done, or why nothing was.
	Lines []string `json:"lines"`
	// fileLists has, by index, the parts of the Lines that chat shows with their file names as
	// code, so that no messenger makes a link of "notes.md". It is not stored.
	fileLists map[int]fileList
}

type fileList struct{ label, names string }

func outcomeOf(state State, lines ...string) Outcome {
	return Outcome{State: state, Lines: lines, fileLists: map[int]fileList{}}
}

func (o *Outcome) addFiles(label, names string) {
	o.fileLists[len(o.Lines)] = fileList{label, names}
	o.Lines = append(o.Lines, label+names)
}

// revert takes back the changes of the run or undo with the id, whose log is subject. It names
// private files only with showPrivate. The caller holds the locks.
func (w Work) revert(ctx context.Context, v *versions, ws *workspace.Folder, id, subject string, showPrivate bool) Outcome {
	v.unlimited = true
	r := &reversal{Work: w, versions: v, subject: subject, shared: ws}
	defer func() {
		if r.private != nil {
			r.private.Close()
		}
	}()
	names := func(places []place) string { return namePlaces(places, showPrivate) }
	if err := r.run(ctx, id, names); err != nil {
		if !exists(w.log()) {
			return outcomeOf(Refused, "Nothing was changed: "+err.Error()+".")
		}
		return outcomeOf(Partial, "⚠️ The undo of "+id+" stopped part of the way: "+err.Error()+".",
			"Nothing is lost. Once that is mended, undo "+id+" again.")
	}
	done, _, err := Changes(w.Trash, w.Key)
	if err != nil {
		r.notes = append(r.notes, "The files cannot be listed: "+err.Error()+".")
	}
	var restored, removed []place
	for _, c := range done {
		p := place{c.Private, c.Path}
		if c.Private {
			p.name = strings.TrimPrefix(c.Path, workspace.PrivateUploads+"/")
		}
		if c.Kind == "deleted" {
			removed = append(removed, p)
		} else {
			restored = append(restored, p)
		}
	}
	o := outcomeOf(Done, "Took back the file changes of "+id+".")
	if len(r.stuck)+len(r.gone) > 0 || r.incomplete {
		o = outcomeOf(Partial, "⚠️ Took back only some file changes of "+id+".")
	}
	if len(r.gone) > 0 {
		o.Lines = append(o.Lines, "Cannot be brought back, since it was too large or could not be kept: "+names(r.gone))
	}
	if len(r.stuck) > 0 {
		o.Lines = append(o.Lines, "Left as it is, since a version of it was too large or could not be kept: "+names(r.stuck))
	}
	if len(restored) > 0 {
		o.addFiles("Put back: ", names(restored))
	}
	if len(removed) > 0 {
		o.addFiles("Removed: ", names(removed))
	}
	o.Lines = append(o.Lines, r.notes...)
	return o
}

func (r *reversal) run(ctx context.Context, id string, names func([]place) string) error {
	running, err := r.finishAbandoned(r.shared.Root())
	if err != nil {
		return err
	}
	if len(running) > 0 {
		return refusal.Errorf("a command is running in the agent's workspace; try again when it has ended")
	}
	if err := r.plan(); err != nil {
		return err
	}
	switch {
	case len(r.conflicts) > 0:
		return r.conflict(id, names(r.conflicts))
	case len(r.steps) > 0 || len(r.begun) > 0:
	case len(r.stuck)+len(r.gone) > 0:
		return refusal.Errorf("a version of %s was too large or could not be kept, so it cannot be put back", names(slices.Concat(r.gone, r.stuck)))
	case len(r.unchanged) > 0:
		return refusal.Errorf("the files are already as they were before %s", id)
	default:
		return refusal.Errorf("%s changed no file, or its changes are no longer kept", id)
	}
	if err := r.keepPresent(ctx); err != nil {
		return err
	}
	if err := r.apply(ctx); err != nil {
		return err
	}
	return r.settleMarks()
}

func (r *reversal) conflict(id, files string) error {
	verb := "has"
	if len(r.conflicts) > 1 {
		verb = "have"
	}
	way := "the operator can find the earlier versions with `countersign runs show`"
	if later := r.changedBy(); later != "" {
		way = "undo " + later + " first"
	}
	return refusal.Errorf("%s %s changed since %s, and that would be lost; %s", files, verb, id, way)
}

func namePlaces(places []place, showPrivate bool) string {
	var paths []string
	for _, p := range places {
		if showPrivate || !p.private {
			paths = append(paths, strings.TrimSuffix(p.shown(), "/"))
		}
	}
	hidden := len(places) - len(paths)
	switch {
	case hidden == 0:
		return joinSome(paths)
	case len(paths) == 0:
		return text.Count(hidden, "private file")
	}
	return fmt.Sprintf("%s, and %s", joinSome(paths), text.Count(hidden, "private file"))
}
