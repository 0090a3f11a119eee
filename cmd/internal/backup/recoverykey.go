package backup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"filippo.io/age"

	"countersign/store"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/store/vault"
	"countersign/taskboard"
)

const maxKeyFileBytes = 16 << 10

// PendingKeyFile is where a new recovery key waits if there was no terminal to show it on.
func PendingKeyFile(home string) string { return filepath.Join(home, pendingKeyName) }

// IsPending reports whether that file holds this key, and not an earlier one.
func IsPending(home string, key vault.RecoveryKey) bool {
	pending, err := readKey(PendingKeyFile(home))
	return err == nil && pending.Recipient().String() == key.Recipient
}

// KeyText returns a recovery key's file, in the form that the age program reads too.
func KeyText(home, key string) string {
	return fmt.Sprintf("# The recovery key of the Countersign home %q. Keep it away from that machine.\n"+
		"# countersign restore --key THIS-FILE BACKUP\n%s\n", home, key)
}

// WriteKey puts a recovery key in a new, private file, which is on disk before it returns.
func WriteKey(path, home, key string) error {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists, and is not overwritten; move it away, or name a new file", path)
	}
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err = f.WriteString(KeyText(home, key)); err == nil {
		err = f.Sync()
	}
	if err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

// ReadKeys returns the key in the named file, if one is named, and those that lie in the home.
func ReadKeys(home, named string) (keys []*age.X25519Identity, err error) {
	if named != "" {
		key, err := readKey(named)
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	for _, name := range []string{keyName, pendingKeyName} {
		// One that is damaged must not keep another key or a passphrase from being tried.
		if key, err := readKey(filepath.Join(home, name)); err == nil {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

// readKey takes the first word that is a key, as the file may be a note into which it was pasted.
func readKey(path string) (*age.X25519Identity, error) {
	text, err := text.ReadFile(path, maxKeyFileBytes)
	if err != nil {
		return nil, err
	}
	for word := range strings.FieldsSeq(text) {
		if key, err := age.ParseX25519Identity(word); err == nil {
			return key, nil
		}
	}
	return nil, fmt.Errorf("%s holds no whole key, which is one word that starts with AGE-SECRET-KEY-1; put the right file there, or move this one away", path)
}

const (
	keyTaskID = "save-recovery-key"
	// keyPoll is how often the service looks whether the recovery key's file has been moved away.
	keyPoll = time.Minute
)

// A keyState has either opener, which says what opens the automatic backups once this machine is
// lost, or a problem and its remedy.
type keyState struct{ opener, problem, remedy string }

func (s Source) keyState(c Config) (keyState, error) {
	key, hasKey, err := vault.FindRecoveryKey(s.DB)
	if err != nil {
		return keyState{}, err
	}
	passphrase, _, err := vault.PassphraseKey(s.DB)
	switch pending := PendingKeyFile(s.Home); {
	case err != nil:
		return keyState{}, err
	case IsPending(s.Home, key):
		return keyState{
			problem: "The recovery key is still in " + pending + ", where it is lost with this disk, and opens every secret for whoever copies the home.",
			remedy:  "Copy that file to a password manager or another machine, and then delete it here.",
		}, nil
	case hasKey && exists(pending):
		return keyState{
			problem: "A recovery key that has been replaced is still in " + pending + ", and opens the earlier backups for whoever copies the home.",
			remedy:  "Move that file off this machine, or delete it.",
		}, nil
	case c.Passphrase != "":
		return keyState{opener: "the passphrase from [backup]"}, nil
	case hasKey:
		return keyState{opener: "the recovery key made on " + key.CreatedAt.UTC().Format(time.DateOnly)}, nil
	case passphrase != "":
		return keyState{opener: "the vault's recovery passphrase"}, nil
	}
	return keyState{
		problem: "There is no recovery key, so if this machine's disk dies, no copy of an automatic backup can be restored with its secrets.",
		remedy:  "On that machine, run `countersign secret recovery-key`, and keep the key somewhere else, such as in a password manager.",
	}, nil
}

// askForKey keeps a task for a person open while nobody holds a key to the backups. The task is
// created when the first backup is due, and reopened if it was closed without a key.
func (s Scheduler) askForKey(ctx context.Context, started time.Time) (time.Time, error) {
	source, c := s.Settings()
	state, err := source.keyState(c)
	if err != nil {
		return time.Time{}, err
	}
	task, found, err := findKeyTask(s.DB)
	if err != nil {
		return time.Time{}, err
	}
	open, now := found && !task.Status.Ended(), time.Now()
	due := started.Add(min(settleTime, c.Every))
	if again := task.FinishedAt.Add(c.Every); again.After(due) && !task.FinishedAt.After(now) {
		due = again
	}
	board := taskboard.NewBoard(s.Outbox)
	switch needed := c.Enabled && state.problem != ""; {
	case !needed && !open:
		return time.Time{}, nil
	case !needed:
		result := "Automatic backups are off."
		if c.Enabled {
			result = "Backups now open with " + state.opener + "."
		}
		return time.Time{}, s.DB.Write(ctx, func(tx *store.Tx) error {
			_, err := board.End(tx, bySystem, keyTaskID, taskboard.Done, result, result)
			return err
		})
	case open:
		return now.Add(min(keyPoll, c.Every)), nil
	case due.After(now):
		return due, nil
	}
	spec := taskboard.Spec{
		Title:     "Save the recovery key for the backups",
		Text:      state.problem + " " + state.remedy + " Never send the key to a chat. This task then ends by itself.",
		Assignees: []string{taskboard.Anyone},
	}
	return now, s.DB.Write(ctx, func(tx *store.Tx) error {
		if found {
			task.Spec = spec
			return board.Reopen(tx, bySystem, task, "The recovery key is still not saved.")
		}
		_, err := taskboard.Create(tx, bySystem, taskboard.Task{ID: keyTaskID, Spec: spec})
		return err
	})
}

func findKeyTask(q store.Querier) (taskboard.Task, bool, error) {
	task, err := taskboard.Get(q, keyTaskID)
	if refusal.Is(err) {
		return task, false, nil
	}
	return task, err == nil, err
}

// ForgetUnsavedKey is called after a restore without the recovery key. If the task to save the key was open
// when the backup was made, the key may have been lost with the disk. Forgetting it makes the service ask for a new one.
func ForgetUnsavedKey(tx *store.Tx) error {
	task, found, err := findKeyTask(tx)
	if err != nil || !found || task.Status.Ended() {
		return err
	}
	return vault.ForgetRecoveryKey(tx)
}
