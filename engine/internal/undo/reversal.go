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

// maxRunsSearched is how many of an agent's newest runs are searched for the one that changed a file since.
const maxRunsSearched = 100

// A reversal takes the changes in one log back. It writes its own changes to the log of its
// Work first, so it can be undone in turn, and can go on from wherever a crash has cut it.
type reversal struct {
	Work
	*versions
	subject string
	shared  *workspace.Folder
	private *workspace.Folder
	// begun holds the places that an earlier attempt has logged.
	begun map[place]bool
	// steps are still to be made, with each folder before what is in it.
	steps []step
	// unchanged are the places that are as they were.
	unchanged []history
	// conflicts have changed since, and stuck cannot be put back without a loss.
	conflicts, stuck []place
	// gone were removed without being kept, and goneSizes holds their sizes.
	gone      []place
	goneSizes map[int64]bool
	// incomplete means that the log may lack changes.
	incomplete bool
	notes      []string
}

// A step takes a place from its present state to the one before the history.
type step struct {
	history
	now state
}

func (r *reversal) folder(p place) *workspace.Folder {
	if p.private {
		return r.private
	}
	return r.shared
}

// plan sorts the subject's changes by what can be done about each. It changes nothing.
func (r *reversal) plan() error {
	records, err := readRecords(r.path("logs", r.subject))
	if err != nil {
		return err
	}
	own, err := readRecords(r.log())
	if err != nil {
		return err
	}
	r.begun, r.goneSizes = map[place]bool{}, map[int64]bool{}
	for _, logged := range own {
		r.begun[place{logged.Private, string(logged.Path)}] = true
	}
	var all []history
	all, r.notes = histories(records)
	r.incomplete = slices.ContainsFunc(records, func(each record) bool { return each.Incomplete })
	for _, h := range all {
		if h.private && r.private == nil {
			if r.private, err = workspace.Open(r.Private); err != nil {
				return err
			}
		}
		now, err := inspect(r.folder(h.place).Root(), h.name)
		if err != nil {
			return workspace.Explain(h.shown(), err)
		}
		r.classify(h, now)
	}
	r.spareRenamed()
	return r.checkFolders()
}

// spareRenamed leaves in place a new file that may be all that is left of one which was not kept.
func (r *reversal) spareRenamed() {
	r.steps = slices.DeleteFunc(r.steps, func(s step) bool {
		spared := s.first.Before.Kind == absent && s.now.Kind == regular && r.goneSizes[s.now.Size]
		if spared {
			r.stuck = append(r.stuck, s.place)
		}
		return spared
	})
}

func (r *reversal) classify(h history, now state) {
	before := h.first.Before
	halfway := r.begun[h.place] && now.Kind == absent && (before.Kind != h.last.After.Kind || before.Kind == symlink)
	switch {
	case now.same(before):
		r.unchanged = append(r.unchanged, h)
	case before.same(h.last.After) && !h.leftAs(now): // the run left it as it found it, so later changes can stay
	case before.Kind == regular && !r.has(before.Hash) && now.Kind == absent:
		r.gone, r.goneSizes[before.Size] = append(r.gone, h.place), true
	case before.Kind == regular && !r.has(before.Hash):
		r.stuck = append(r.stuck, h.place)
	case h.interleaved || !h.leftAs(now) && !halfway:
		r.conflicts = append(r.conflicts, h.place)
	case now.Kind == regular && now.Hash == "":
		r.stuck = append(r.stuck, h.place)
	default:
		r.steps = append(r.steps, step{h, now})
	}
}

// checkFolders makes sure that each step will find its folder, and leaves a folder in place
// that has gained files since.
func (r *reversal) checkFolders() error {
	becomes := map[place]kind{}
	for _, s := range r.steps {
		becomes[s.place] = s.first.Before.Kind
	}
	var possible []step
	for _, s := range slices.Backward(r.steps) {
		stays := r.keepsFiles(s, becomes)
		housed, err := r.hasFolder(s, becomes)
		if err != nil {
			return workspace.Explain(s.shown(), err)
		}
		switch {
		case stays && s.first.Before.Kind == absent:
			delete(becomes, s.place)
		case stays || !housed:
			r.conflicts = append(r.conflicts, s.place)
		default:
			possible = append(possible, s)
		}
	}
	slices.Reverse(possible)
	r.steps = possible
	return nil
}

// keepsFiles reports whether the step would remove a folder that other steps do not empty.
func (r *reversal) keepsFiles(s step, becomes map[place]kind) bool {
	if s.now.Kind != folder {
		return false
	}
	infos, whole := listFolder(r.folder(s.place).Root(), s.name, limits.entries)
	return !whole || slices.ContainsFunc(infos, func(info os.FileInfo) bool {
		next, planned := becomes[place{s.private, path.Join(s.name, info.Name())}]
		return !planned || next != absent
	})
}

// hasFolder reports whether everything above the step's place is a folder, or can be made one.
func (r *reversal) hasFolder(s step, becomes map[place]kind) (bool, error) {
	for parent := path.Dir(s.name); parent != "." && s.first.Before.Kind != absent; parent = path.Dir(parent) {
		if planned, isPlanned := becomes[place{s.private, parent}]; isPlanned {
			return planned == folder, nil
		}
		above, err := lookAt(r.folder(s.place).Root(), parent)
		if err != nil || above.Kind != absent {
			return above.Kind == folder, err
		}
	}
	return true, nil
}

// changedBy returns the newest other run that has left one of the conflicting files as it is, or "".
func (r *reversal) changedBy() string {
	logs := Logs(r.Trash)
	conflicts := map[place]bool{}
	for _, p := range r.conflicts {
		conflicts[p] = !p.private // another person's private file may have the same name
	}
	for _, log := range logs[:min(len(logs), maxRunsSearched)] {
		records, _ := readRecords(r.path("logs", log.Key)) // this is only a hint
		all, _ := histories(records)
		for _, h := range all {
			if log.Key == r.subject || !conflicts[h.place] {
				continue
			}
			if now, err := inspect(r.shared.Root(), h.name); err == nil && now.same(h.last.After) && !now.same(h.first.Before) {
				return log.Run
			}
		}
	}
	return ""
}

// keepPresent saves and logs what the steps will replace, so that the undo can itself be undone. It also marks the
// paths that will get foreign text back.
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
			return versionsError(err)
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
	undone := slices.DeleteFunc(slices.Clone(r.unchanged), func(h history) bool { return !r.begun[h.place] })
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
