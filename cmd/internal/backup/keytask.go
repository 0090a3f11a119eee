package backup

import (
	"context"
	"time"

	"countersign/store"
	"countersign/store/refusal"
	"countersign/store/vault"
	"countersign/taskboard"
)

const (
	keyTaskID = "save-recovery-key"
	// keyPoll is how often the service looks whether the recovery key's file has been moved away.
	keyPoll = time.Minute
)

// A keyState says what opens the automatic backups once this machine is lost, or else why nothing does.
type keyState struct{ opener, lack, remedy string }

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
			lack:   "The recovery key is still in " + pending + ", where it is lost with this disk, and opens every secret for whoever copies the home.",
			remedy: "Copy that file to a password manager or another machine, and then delete it here.",
		}, nil
	case hasKey && exists(pending):
		return keyState{
			lack:   "A recovery key that has been replaced is still in " + pending + ", and opens the earlier backups for whoever copies the home.",
			remedy: "Move that file off this machine, or delete it.",
		}, nil
	case c.Passphrase != "":
		return keyState{opener: "the passphrase from [backup]"}, nil
	case hasKey:
		return keyState{opener: "the recovery key made on " + key.CreatedAt.UTC().Format(time.DateOnly)}, nil
	case passphrase != "":
		return keyState{opener: "the vault's recovery passphrase"}, nil
	}
	return keyState{
		lack:   "There is no recovery key, so if this machine's disk dies, no copy of an automatic backup can be restored with its secrets.",
		remedy: "On that machine, run `countersign secret recovery-key`, and keep the key somewhere else, such as in a password manager.",
	}, nil
}

// askForKey keeps a task for a person open while nobody holds a key to the backups. It
// begins when the first backup is due, and comes back if it was closed without a key.
func (k Scheduler) askForKey(ctx context.Context, started time.Time) (time.Time, error) {
	source, c := k.Settings()
	state, err := source.keyState(c)
	if err != nil {
		return time.Time{}, err
	}
	task, found, err := findKeyTask(k.DB)
	if err != nil {
		return time.Time{}, err
	}
	open, now := found && !task.Status.Ended(), time.Now()
	due := started.Add(min(settleTime, c.Every))
	if again := task.FinishedAt.Add(c.Every); again.After(due) && !task.FinishedAt.After(now) {
		due = again
	}
	board := taskboard.NewBoard(k.Outbox)
	switch needed := c.Enabled && state.lack != ""; {
	case !needed && !open:
		return time.Time{}, nil
	case !needed:
		result := "Automatic backups are off."
		if c.Enabled {
			result = "Backups now open with " + state.opener + "."
		}
		return time.Time{}, k.DB.Write(ctx, func(tx *store.Tx) error {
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
		Text:      state.lack + " " + state.remedy + " Never send the key to a chat. This task then ends by itself.",
		Assignees: []string{taskboard.Anyone},
	}
	return now, k.DB.Write(ctx, func(tx *store.Tx) error {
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

// ForgetUnsavedKey is for a database that was restored without its recovery key. If the task
// was open when the backup was made, the key may have been lost with the disk, so a new one is asked for.
func ForgetUnsavedKey(tx *store.Tx) error {
	task, found, err := findKeyTask(tx)
	if err != nil || !found || task.Status.Ended() {
		return err
	}
	return vault.ForgetRecoveryKey(tx)
}
