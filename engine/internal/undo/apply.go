package undo

import (
	"context"
	"os"
	"path"
	"slices"

	"countersign/engine/internal/taint"
	"countersign/engine/internal/workspace"
	"countersign/store/refusal"
)

// keepPresent keeps and logs what the steps will replace, and marks what they will bring back.
func (r *reversal) keepPresent(ctx context.Context) error {
	var records []record
	foreign := map[string]string{}
	for _, s := range r.steps {
		if err := ctx.Err(); err != nil {
			return err
		}
		kept, err := r.keep(r.folder(s.place).Root(), s.name, s.now)
		if err != nil {
			return err
		}
		if kept.Hash != s.now.Hash {
			return refusal.Errorf("a file is being changed right now; try again when that is over")
		}
		logged := record{Path: rawName(s.name), Private: s.private, Before: s.now, After: s.first.Before, Planned: true}
		if !s.private { // all of a private folder is foreign anyway
			if logged.Source, err = r.Marks.Source(s.name); err != nil {
				return err
			}
			if before := s.first.Before; s.first.Source != "" && before.Kind == symlink {
				// The file tools follow a symlink before they look for marks, and may quote its target.
				foreign[taint.Everything] = s.first.Source
			} else if s.first.Source != "" && before.Kind != absent {
				foreign[s.name] = s.first.Source
			}
		}
		if !r.begun[s.place] {
			records = append(records, logged)
		}
	}
	if err := r.commit(); err != nil {
		return err
	}
	if err := r.Marks.Set(foreign); err != nil || len(records) == 0 {
		return err
	}
	_, err := appendRecords(r.log(), records...)
	return err
}

// apply first removes what is in the way, from the deepest up, and then puts back from the top down.
func (r *reversal) apply(ctx context.Context) error {
	for _, s := range slices.Backward(r.steps) {
		if err := ctx.Err(); err != nil {
			return err
		}
		// A symlink cannot be replaced in one step.
		if s.now.Kind != absent && (s.now.Kind != s.first.Before.Kind || s.now.Kind == symlink) {
			if err := r.folder(s.place).Remove(s.name); err != nil {
				return err
			}
		}
	}
	for _, s := range r.steps {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := r.putBack(r.folder(s.place), s.name, s.first.Before); err != nil {
			return err
		}
	}
	return nil
}

func (r *reversal) putBack(in *workspace.Folder, name string, s state) error {
	var err error
	switch s.Kind {
	case absent:
		return nil
	case regular:
		object, err := os.Open(r.path("objects", s.Hash))
		if err != nil {
			return inVersions(err)
		}
		defer object.Close()
		return in.Replace(name, object, s.Mode)
	case folder:
		err = in.Root().MkdirAll(name, s.Mode|0o700)
	case symlink:
		if err = in.Root().MkdirAll(path.Dir(name), 0o700); err == nil {
			err = in.Root().Symlink(string(s.Target), name)
		}
	}
	if err != nil {
		return workspace.Explain(name, err)
	}
	return in.Sync(name)
}

// settleMarks drops the marks of the places that this undo has rid of foreign text, and ties
// the others to the files that it has put back.
func (r *reversal) settleMarks() error {
	undone := slices.DeleteFunc(slices.Clone(r.back), func(h history) bool { return !r.begun[h.place] })
	for _, s := range r.steps {
		undone = append(undone, s.history)
	}
	var clean, foreign []string
	for _, h := range undone {
		switch {
		case h.private:
		case h.first.Source == "" || h.first.Before.Kind == absent:
			clean = append(clean, h.name)
		default:
			foreign = append(foreign, h.name)
		}
	}
	if err := r.Marks.Written(foreign); err != nil {
		return err
	}
	return r.Marks.Drop(clean)
}
