package app

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/cmd/internal/config"
	"countersign/engine/model/router"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
	"countersign/store/vault"
)

// settleTime is how long a change must have stood, so that a file is not taken half written.
const settleTime = 500 * time.Millisecond

// settings are ready to be put in force: nothing that is left to do can refuse them.
type settings struct {
	config   *config.Config
	adapters []opened
}

func (r *running) prepare(ctx context.Context, c *config.Config) (settings, error) {
	next := settings{config: c}
	// First, so that a locked vault is tried and reported once, not for each credential.
	if err := r.Vault.MaskAll(ctx); err != nil {
		return next, err
	}
	if err := r.Resolve(ctx, c); err != nil {
		return next, err
	}
	if err := c.Heartbeat.CheckURL(); err != nil {
		return next, err
	}
	for _, ch := range c.Channels {
		adapter, err := ch.Open(channel.Env{Log: slog.With("channel", ch.Name), Stdin: r.Stdin, Stdout: r.Stdout})
		if err != nil {
			return next, err
		}
		next.adapters = append(next.adapters, opened{ch, adapter})
	}
	return next, nil
}

func wanted(c *config.Config) router.Wanted {
	// Credential notes the files that it reads, and settings in force must not change.
	reader := config.Config{Home: c.Home, Vault: c.Vault}
	return router.Wanted{Model: c.Model, KeyReference: c.KeyReference, Agents: c.Instance.Agents, Settings: c.Instance, Resolve: reader.Credential}
}

// apply puts all but the channels' own settings in force, or else nothing.
func (r *running) apply(ctx context.Context, next settings, action string) error {
	c, before := next.config, r.App.Config()
	if err := r.router.Apply(ctx, wanted(c)); err != nil {
		return err
	}
	defer r.DB.WakeAll()
	err := r.DB.WriteRetry(ctx, func(tx *store.Tx) error {
		// In here, so that no other transaction sees the new settings with the old people.
		r.Use(c)
		if err := audit.Append(tx, audit.System("service"), action, "", audit.Detail{"version": r.Version}); err != nil {
			return err
		}
		if err := r.SyncPeople(tx); err != nil {
			return err
		}
		for _, each := range r.connections {
			if err := each.Apply(tx, c.Instance.Tables); err != nil {
				return err
			}
		}
		return r.saveLastGood(tx, c)
	})
	if err != nil && before != nil {
		r.Use(before)
		return errors.Join(err, r.router.Apply(ctx, wanted(before)))
	}
	return err
}

// same reports whether two readings, with their credentials resolved, say the same.
func same(a, b *config.Config) bool {
	// The rest of a registry comes from the file.
	return a.KeyReference == b.KeyReference && reflect.DeepEqual(a.File, b.File) && reflect.DeepEqual(a.Instance.Tables, b.Instance.Tables) &&
		reflect.DeepEqual(a.Instance.Agents, b.Instance.Agents) && reflect.DeepEqual(a.People, b.People) &&
		slices.EqualFunc(a.Channels, b.Channels, func(a, b config.Channel) bool { return reflect.DeepEqual(a.Settings, b.Settings) })
}

// settingsPaths returns the files and folders that settings are read from.
func settingsPaths(home config.Home, credentialFiles []string) []string {
	paths := append([]string{home.ConfigFile(), home.Agents()}, credentialFiles...)
	folders, _ := os.ReadDir(home.Agents()) // the folder's own fingerprint tells of an error
	for _, folder := range folders {
		paths = append(paths, filepath.Join(home.Agents(), folder.Name()))
	}
	return paths
}

// fingerprint changes when the home's settings, its vault or one of the files does.
func fingerprint(q store.Querier, home config.Home, credentialFiles ...string) string {
	revision, err := vault.Revision(q)
	parts := []string{fmt.Sprint(revision, err)}
	for _, path := range settingsPaths(home, credentialFiles) {
		parts = append(parts, store.Fingerprint(path, "workspace", "trash", "skills", "private"))
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(parts, ""))))
}

// A reloader reads the files again when they change.
type reloader struct {
	*running
	home config.Home
	// tried is the fingerprint at the last reading.
	tried   string
	problem string
}

// followSettings begins with a reading, as the files may have changed while the service started.
func (r *running) followSettings(ctx context.Context) {
	l := &reloader{running: r, home: r.App.Config().Home}
	for last, unsettled := l.look(), true; ; {
		stirred, settled := r.changed, (<-chan time.Time)(nil)
		if unsettled {
			stirred, settled = nil, time.After(settleTime)
		}
		unsettled = true // a reading may name other files, so a look follows each
		select {
		case <-ctx.Done():
			return
		case <-r.HangUps:
			l.reload(ctx, true)
			continue
		case outcome := <-r.rereads:
			outcome <- l.catchUp(ctx)
			continue
		case <-stirred:
		case <-settled:
		}
		now := l.look()
		if unsettled = now != l.tried; now != last {
			// A new secret is masked at once, whatever state the files are in.
			_ = l.Vault.MaskAll(ctx) // the reading that follows reports a failure
		} else if unsettled {
			l.reload(ctx, false)
		}
		last = now
	}
}

// reread puts the files in force without waiting for them to settle, for a caller that has
// just written one whole.
func (r *running) reread(ctx context.Context) error {
	outcome := make(chan error, 1)
	select {
	case r.rereads <- outcome:
		return <-outcome
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *reloader) catchUp(ctx context.Context) error {
	for range 3 {
		if l.reload(ctx, false); l.tried != "" {
			break
		}
	}
	switch {
	case l.problem != "":
		return errors.New("the settings are invalid: " + l.problem)
	case l.tried == "":
		return errors.New("the settings keep changing")
	}
	return ctx.Err()
}

func (l *reloader) look() string { return fingerprint(l.DB, l.home, *l.credentialFiles.Load()...) }

// reload puts the files in force if they say something new, or if it was asked for.
func (l *reloader) reload(ctx context.Context, asked bool) {
	waiting := l.followFolders(ctx)
	seen, withoutFiles := l.look(), fingerprint(l.DB, l.home)
	c, err := config.Load(l.home, l.Plugins)
	var next settings
	if err == nil {
		waiting = l.keepKnownAgents(c) || waiting
		next, err = l.prepare(ctx, c)
	} else {
		err = errors.Join(err, l.Vault.MaskAll(ctx))
	}
	if l.look() != seen {
		// What was read may be half written, and an empty agent.toml is a valid one.
		l.tried = ""
		return
	}
	if l.tried = seen; c != nil && len(c.CredentialFiles) > 0 {
		l.credentialFiles.Store(&c.CredentialFiles)
	}
	if waiting {
		l.tried = "waiting" // no fingerprint equals it, so another reading follows
	}
	switch {
	case err != nil:
	case !asked && l.problem == "" && same(c, l.App.Config()):
		// The CLI may have stored the people of a change that was undone before it was read.
		err = l.DB.WriteRetry(ctx, l.SyncPeople)
	default:
		if err = l.apply(ctx, next, "config.reloaded"); err == nil && ctx.Err() == nil {
			l.links.replace(next.adapters)
			slog.Info("reloaded", "agents", c.Instance.IDs(), "channels", c.Delivery.Channels)
		}
	}
	if ctx.Err() != nil {
		return
	}
	if err := l.report(ctx, err, withoutFiles); err != nil {
		slog.Error("the outcome of a reload could not be recorded", "error", err)
	}
}

// report tells people once of each problem, and of its end.
func (l *reloader) report(ctx context.Context, failure error, seen string) error {
	before, content := l.problem, "✅ The settings are valid again, and in force."
	if l.problem = ""; failure != nil {
		l.problem = l.DB.Secrets.Scrub(failure.Error())
		slog.Error("the changed settings were refused, and the last good ones stay in force", "problem", l.problem)
		content = "⚠️ The changed settings are invalid, so the last good ones stay in force:\n" + text.Shorten(l.problem, 2000)
	}
	return l.DB.WriteRetry(ctx, func(tx *store.Tx) error {
		var errs []error
		if failure != nil {
			l.Use(l.App.Config().WithRemovals())
			// The CLI may have stored these settings' people before they were refused.
			errs = append(errs, saveRefusal(tx, seen, l.problem), l.SyncPeople(tx))
		}
		if l.problem == before {
			return errors.Join(errs...)
		}
		if failure != nil {
			errs = append(errs, audit.Append(tx, audit.System("service"), "config.refused", "", audit.Detail{"cause": l.problem}))
		}
		return errors.Join(append(errs, l.Outbox.Notify(tx, relay.Outgoing{Kind: relay.Notice, Text: channel.Plain(content)}))...)
	})
}
