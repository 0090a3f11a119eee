package taskboard

import (
	"reflect"
	"regexp"
	"slices"
	"time"

	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
)

// An id is limited in length and form because it must fit in a button's command.
var (
	validFileID = text.Pattern(`^[\p{Ll}\p{Lo}\d_][\p{Ll}\p{Lo}\p{M}\d._-]*$`)
	reservedID  = regexp.MustCompile(`^([tprdg]\d+|health)$`)
)

const longestID = 50

// CheckFileID refuses a lower-case file name, less its ending, that cannot be a task's id.
func CheckFileID(id string) error {
	if !validFileID().MatchString(id) || len(id) > longestID {
		return refusal.Errorf("the file's name is the task's id, so it needs up to %d letters, digits, dots, - and _, without spaces; rename it", longestID)
	}
	if reservedID.MatchString(id) {
		return refusal.Errorf("%s looks like an id that Countersign gives out itself; rename the file", id)
	}
	return nil
}

// FromFile reports whether a task file defines the task. No other task has an id that a file could have.
func (t *Task) FromFile() bool { return !reservedID.MatchString(t.ID) }

// A FileState is what was last seen of a task's file.
type FileState struct {
	ID string `json:"id"`
	// Problem is why the file is not in force, or empty.
	Problem string `json:"problem"`
	Removed bool   `json:"-"`
}

// Files returns the state of every file that has been seen.
func Files(q store.Querier) ([]FileState, error) {
	return store.All(q, func(f *FileState) []any { return []any{&f.ID, &f.Problem, &f.Removed} }, `SELECT id, problem, removed FROM task_files ORDER BY id`)
}

// SaveFile stores that a file is wrong or gone. Its last good definition stays.
func SaveFile(tx *store.Tx, f FileState) error {
	return tx.Exec(`INSERT INTO task_files VALUES (?1, '{}', ?2, ?3, ?3)
		ON CONFLICT DO UPDATE SET problem = ?2, removed = ?3, was_removed = was_removed OR ?3`,
		f.ID, tx.Scrub(f.Problem), f.Removed)
}

// FileRemoved is the result of a task that was canceled because its file went away. Stored
// results are compared with it, so its wording must not change.
const FileRemoved = "canceled: its file was removed"

// Define makes a task match its file. The file says what is to be done, and the database
// what has been done. A task that has run starts again only if its time or schedule has
// changed, or if its file was removed and a different one has taken its place.
//
// If it restarts a task, it calls halt with the task as it was.
func (b *Board) Define(tx *store.Tx, by audit.Actor, id string, spec Spec, halt func(Task) error) error {
	old, exists, err := store.Maybe(tx, (*Task).fields, selectTasks+`WHERE id = ?`, id)
	if err != nil {
		return err
	}
	if !exists {
		if _, err := Create(tx, by, Task{ID: id, Spec: spec, Origin: Origin{ConversationKey: OwnConversationKey, Scheduled: true}}); err != nil {
			return err
		}
		return saveDefinition(tx, id, spec)
	}
	var wasRemoved bool
	last, err := store.One(tx, func(s *Spec) []any { return []any{store.JSON(s), &wasRemoved} }, `SELECT spec, was_removed FROM task_files WHERE id = ?`, id)
	if err != nil {
		return err
	}
	if err := spec.Check(); err != nil {
		return err
	}
	if err := saveDefinition(tx, id, spec); err != nil {
		return err
	}
	changed := !sameSpec(last, scrubbed(tx, spec))
	if !changed && !wasRemoved {
		return nil
	}
	t := old
	t.Spec = spec
	if err := setBlockers(tx, id, spec.BlockedBy); err != nil {
		return err
	}
	if err := t.redefine(tx); err != nil {
		return err
	}
	if err := record(tx, by, t, "redefined"); err != nil {
		return err
	}
	if restarts(old, t, last, wasRemoved && changed, tx.Now) {
		if err := startAfresh(tx, t); err != nil {
			return err
		}
		if err := forgetStaleData(tx, id); err != nil {
			return err
		}
		if err := b.CloseCards(tx, id, "Its file was changed."); err != nil {
			return err
		}
		return halt(old)
	}
	if old.Calendar() == "" && last.Calendar() != "" && t.Kind != Recurring && old.PausedBy == "" { // its time was allowed already
		t.dropCalendar()
		if err := t.redefine(tx); err != nil {
			return err
		}
	}
	if err := rerank(tx, id, spec.Priority-old.Priority); err != nil {
		return err
	}
	// A person must not press Done for an instruction that they have not seen.
	if old.Kind == ForPerson && old.Status == InProgress && t.Text != old.Text {
		return b.announce(tx, t)
	}
	return nil
}

// restarts reports whether changing a task from old to t starts it again. The spec last is
// what its file said before, and replaced means that a different file has taken that one's place.
func restarts(old, t Task, last Spec, replaced bool, now time.Time) bool {
	retimed := last.Schedule != t.Schedule || t.Schedule != "" && last.Timezone != t.Timezone || !last.At.Equal(t.At)
	waitsDifferently := retimed || !slices.Equal(old.BlockedBy, t.BlockedBy) || !last.sameCalendar(t.Spec)
	switch old.Status {
	case Todo:
		return waitsDifferently
	case Blocked: // a person's pause outlasts an edit
		return old.PausedBy == "" || old.PausedBy == ByCalendar && waitsDifferently
	case InProgress, InReview:
		return t.Kind == Recurring || t.Assignee != old.Assignee || !reflect.DeepEqual(t.Run, old.Run) || retimed && t.At.After(now)
	}
	return old.Result == FileRemoved || replaced || retimed && (t.Kind == Recurring || !t.At.IsZero())
}

func saveDefinition(tx *store.Tx, id string, spec Spec) error {
	return tx.Exec(`INSERT OR REPLACE INTO task_files VALUES (?, ?, '', 0, 0)`, id, store.JSON(scrubbed(tx, spec)))
}

func scrubbed(tx *store.Tx, s Spec) Spec {
	s.Title, s.Text, s.Acceptance = tx.Scrub(s.Title), tx.Scrub(s.Text), tx.Scrub(s.Acceptance)
	s.Options = slices.Clone(s.Options)
	for i, option := range s.Options {
		s.Options[i] = tx.Scrub(option)
	}
	if s.Run != nil {
		s.Run = s.Run.scrubbed(tx)
	}
	return s
}

func sameSpec(a, b Spec) bool {
	if !a.At.Equal(b.At) || !slices.Equal(a.BlockedBy, b.BlockedBy) {
		return false
	}
	a.At, a.BlockedBy = b.At, b.BlockedBy
	return reflect.DeepEqual(a, b)
}
