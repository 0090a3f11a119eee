package app

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"filippo.io/age"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/relay"
	"countersign/cmd/internal/admin"
	"countersign/cmd/internal/api"
	"countersign/cmd/internal/backup"
	"countersign/cmd/internal/backup/archive"
	"countersign/cmd/internal/config"
	"countersign/engine/instance"
	"countersign/engine/module"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/scrub"
	"countersign/store/text"
	"countersign/store/vault"
)

const (
	sqliteMagic = "SQLite format 3\x00"
	leastSkip   = 1000
)

// A Restore brings a home back from an archive, or its database from the copy that a migration kept.
type Restore struct {
	File    string
	Home    config.Home
	Plugins config.Plugins
	Secrets *scrub.Scrubber
	// Replace allows a home that is not empty.
	Replace bool
	// KeyFile names the recovery key, or a backup.key other than the home's.
	KeyFile    string
	Passphrase func() (string, error)
	Progress   func(doing string) archive.Progress
}

// A restoring is one run of a [Restore].
type restoring struct {
	Restore
	archive.Summary
	// archive is nil for a plain database.
	archive *archive.Archive
	// keys are those found in files or typed, and passphrase is the one that was typed, if any.
	keys       []*age.X25519Identity
	passphrase string
	// locked means that none of these opens the vault.
	locked bool
}

var errLocked = errors.New("the home is restored, but its secrets came back locked, as nothing here gives their master key; " +
	"restore again with --force, and name the recovery key with --key. `countersign doctor` says what else opens them")

// Run changes the home only once all is verified and ready, and returns a report, line by line.
func (o Restore) Run(ctx context.Context) (report []string, err error) {
	if err := backup.CheckVacant(string(o.Home), o.Replace); err != nil {
		return nil, err
	}
	info, err := os.Stat(o.File)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a plain file; name one backup, which is read twice", o.File)
	}
	file, err := os.Open(o.File)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	r := &restoring{Restore: o, Summary: archive.Summary{Made: info.ModTime()}}
	if err := r.verify(ctx, file); err != nil {
		return nil, fmt.Errorf("nothing was restored from %s: %w", o.File, err)
	}
	stage, err := backup.NewStage(string(o.Home), o.Replace)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, stage.Close()) }()
	stage.File = o.File
	if report, err = r.prepare(ctx, stage); err != nil {
		return nil, fmt.Errorf("nothing was restored from %s: %w", o.File, err)
	}
	aside, err := stage.Commit()
	if aside != "" {
		report = append(report, "What was replaced is in "+aside+". Delete that when you no longer need it.")
	}
	if err == nil && r.locked {
		err = errLocked
	}
	return report, err
}

func (r *restoring) verify(ctx context.Context, file *os.File) error {
	magic := make([]byte, len(sqliteMagic))
	if _, err := io.ReadFull(file, magic); err == nil && string(magic) == sqliteMagic {
		if has, _, err := FormatOf(r.File, r.Plugins.Modules); err != nil || has == 0 {
			return errors.Join(err, errors.New("it is no database that this release can use"))
		}
		_, err := config.Load(r.Home, r.Plugins)
		if errors.Is(err, config.ErrNoConfig) {
			return errors.New("it is a database alone, so it can only go back into the home that holds its other files")
		}
		return nil
	}
	var err error
	if r.keys, err = backup.ReadKeys(string(r.Home), r.KeyFile); err != nil {
		return err
	}
	for _, key := range r.keys {
		r.Secrets.Add(key.String())
	}
	r.archive = archive.Open(file, archive.Keys{Identities: r.keys, Passphrase: r.askPassphrase})
	r.Summary, err = r.archive.Verify(ctx, r.Progress("verifying"))
	if errors.Is(err, archive.ErrNeedsKey) && r.KeyFile != "" {
		return fmt.Errorf("the key in %s does not open it: %w", r.KeyFile, err)
	}
	return err
}

// askPassphrase keeps the answer, which may be the recovery key.
func (r *restoring) askPassphrase() (string, error) {
	answer, err := r.Passphrase()
	if key, notKey := age.ParseX25519Identity(strings.TrimSpace(answer)); notKey == nil {
		r.keys = append(r.keys, key)
	} else {
		r.passphrase = answer
	}
	return answer, err
}

func (r *restoring) prepare(ctx context.Context, stage *backup.Stage) (report []string, err error) {
	files := config.Home(stage.Dir)
	if r.archive == nil {
		files = r.Home
		err = stage.TakeDatabase(ctx, r.File)
	} else {
		err = stage.Extract(ctx, r.archive, r.Bytes, r.Progress("restoring"))
	}
	if err != nil {
		return nil, err
	}
	a, err := Open(ctx, vault.Options{Home: stage.Dir, Passphrase: func() (string, error) {
		if r.passphrase != "" {
			return r.passphrase, nil
		}
		return r.askPassphrase()
	}}, r.Secrets, r.Plugins.Modules)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, a.Close()) }()
	// Settings that do not fit this machine yet must not keep the data from coming back.
	c, invalid := config.Load(files, r.Plugins)
	if invalid == nil {
		a.Use(c)
		stage.KeepBackups(r.Home.Path(c.Backup.Dir))
	} else if a.UseLastGood(files) != nil {
		a.Use(&config.Config{Home: files, Instance: &instance.Settings{Zone: time.UTC}, File: config.File{Approvals: approvals.DefaultConfig(), Delivery: relay.DefaultConfig()}})
	}
	verdict := "The audit is intact."
	if _, err := audit.Verify(a.DB); err != nil {
		verdict = "The audit does not verify: " + err.Error()
	}
	err = a.DB.Write(ctx, func(tx *store.Tx) (err error) {
		report, err = r.closeOpenWork(tx, a, invalid == nil)
		return err
	})
	if err != nil {
		return nil, err
	}
	report = append(report, verdict)
	if invalid != nil {
		report = append(report, "The settings are not valid here yet; `countersign doctor` says why.")
	}
	if r.archive == nil {
		return report, nil
	}
	advice, err := r.adoptVault(ctx, a)
	return append(report, advice...), err
}

// closeOpenWork ends what the backup had left open, so that nothing is done twice, and tells the operators.
func (r *restoring) closeOpenWork(tx *store.Tx, a *App, validSettings bool) ([]string, error) {
	if err := skipIDs(tx, tx.Now.Sub(r.Made)); err != nil {
		return nil, err
	}
	if validSettings {
		if err := a.SyncPeople(tx); err != nil {
			return nil, err
		}
	}
	lines, err := a.Control.Restored(tx, Operator)
	if err != nil {
		return nil, err
	}
	for _, m := range module.Each[module.Restorer](a.Modules) {
		more, err := m.Restored(tx, a.Host)
		if err != nil {
			return nil, err
		}
		lines = append(lines, more...)
	}
	tokens, err := api.Restored(tx)
	if err != nil {
		return nil, err
	}
	if err := admin.Restored(tx); err != nil {
		return nil, err
	}
	if len(tokens) > 0 {
		lines = append(lines, "API tokens that have ended, and must be made anew: "+strings.Join(tokens, ", "))
	}
	headline := "Restored from a backup of " + text.Time(r.Made, a.Config().Instance.Zone) + ". What happened after that is not known here."
	const paused = "All agents are paused. Check that these people and grants should still be here, then "
	var listed []channel.Block
	for _, line := range lines {
		listed = append(listed, relay.Line("• ", line))
	}
	if err := backup.RecordRestore(tx, Operator, audit.Detail{"file": r.File, "made": r.Made.UTC(), "report": lines}); err != nil {
		return nil, err
	}
	notice := channel.Text{relay.Line(relay.Strong(headline)), relay.Lines(listed...), relay.Line(paused, "send ", relay.Command("resume"), ".")}
	report := slices.Concat([]string{headline}, lines, []string{paused + "run `countersign resume`."})
	return report, a.Outbox.Notify(tx, relay.Outgoing{Kind: relay.Notice, Text: notice})
}

// skipIDs skips the ids that may have been given out since the backup, as buttons and messages in
// the chats still name them. The gap grows with the backup's age, so two restores of one backup differ too.
func skipIDs(tx *store.Tx, age time.Duration) error {
	skip := leastSkip + int64(max(age, 0)/time.Second)
	for _, table := range []string{"tasks", "proposals", "grants", "runs", "outbox"} {
		if err := tx.Exec(`INSERT INTO sqlite_sequence SELECT ?1, 0 WHERE NOT EXISTS (SELECT 1 FROM sqlite_sequence WHERE name = ?1)`, table); err != nil {
			return err
		}
		if err := tx.Exec(`UPDATE sqlite_sequence SET seq = seq + ? WHERE name = ?`, skip, table); err != nil {
			return err
		}
	}
	return nil
}

const unattendedAdvice = "To start unattended, run `countersign secret slot add systemd` with sudo, or `… add file`."

// adoptVault gives the restored vault its keys, and returns what the operator must know of them.
func (r *restoring) adoptVault(ctx context.Context, a *App) ([]string, error) {
	home := string(r.Home)
	slot, err := a.Vault.Adopt(ctx, Operator, vault.KeySources{
		Home: home, Replaced: backup.Replaced(home), Exported: r.Note, Identities: r.keys, Passphrase: r.passphrase,
	})
	var advice []string
	switch {
	case errors.Is(err, vault.ErrNoKey):
		r.locked = true
		return nil, nil
	case err != nil:
		return nil, err
	case slot == vault.Passphrase:
		advice = []string{"There is no keyring here, so only the passphrase that you gave opens the vault, and the service needs it at every start. " +
			unattendedAdvice}
	case slot == vault.RecoveryKeySlot:
		advice = []string{"No slot works here, so only the recovery key opens the vault, and the service needs it at every start. " + unattendedAdvice}
	case slot != "":
		advice = []string{"The master key is in the " + string(slot) + " slot."}
	}
	more, err := r.chooseRecoveryKey(ctx, a)
	return append(advice, more...), err
}

// chooseRecoveryKey makes sure that later backups open with a key that the operator still
// has: the replaced home's, as it may be newer, or else the backup's.
func (r *restoring) chooseRecoveryKey(ctx context.Context, a *App) ([]string, error) {
	key, has, err := vault.FindRecoveryKey(a.DB)
	if err != nil {
		return nil, err
	}
	current, found := r.replacedRecoveryKey()
	atHand := slices.ContainsFunc(r.keys, func(k *age.X25519Identity) bool { return k.Recipient().String() == key.Recipient })
	switch {
	case found && current.Recipient != key.Recipient:
		key, err = current, a.Vault.KeepRecoveryKey(ctx, Operator, current)
	case found, atHand:
	case !has:
		return nil, nil // the service asks for one
	default:
		if err := a.DB.Write(ctx, backup.ForgetUnsavedKey); err != nil {
			return nil, err
		}
		if _, has, err = vault.FindRecoveryKey(a.DB); !has {
			return nil, err
		}
	}
	return []string{"The recovery key is the one made on " + text.Time(key.CreatedAt, a.Config().Instance.Zone) +
		". If you no longer have it, run `countersign secret recovery-key --replace`."}, err
}

// replacedRecoveryKey returns the recovery key of the home that is being replaced. It finds none
// if that home's database is missing or damaged, as it often is before a restore.
func (r *restoring) replacedRecoveryKey() (vault.RecoveryKey, bool) {
	homes := []string{string(r.Home)}
	if backup.CheckWhole(homes[0]) != nil {
		homes = append(homes, backup.Replaced(homes[0])...) // an attempt that was cut off has moved it
	}
	for _, home := range homes {
		db, err := store.OpenReadOnly(config.Home(home).Database(), r.Secrets)
		if err != nil {
			continue
		}
		key, found, err := vault.FindRecoveryKey(db)
		return key, errors.Join(err, db.Close()) == nil && found
	}
	return vault.RecoveryKey{}, false
}
