package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/cmd/internal/config"
	"countersign/engine/lineup"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/vault"
	"countersign/store/words"
)

// reloadPoll is how often the files are looked at. A change is read once it has stood for
// one such period, so that a file is not taken half written.
const reloadPoll = time.Second

// settings are ready to be put in force: nothing that is left to do can refuse them.
type settings struct {
	config   *config.Config
	adapters []opened
}

func (r *running) prepare(ctx context.Context, c *config.Config) (settings, error) {
	next := settings{config: c}
	if err := r.Vault.MaskAll(ctx); err != nil {
		return next, err
	}
	if err := r.Resolve(ctx, c); err != nil {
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

// apply puts all but the channels' own settings in force.
func (r *running) apply(ctx context.Context, next settings, action string) error {
	c := next.config
	err := r.lineup.Apply(ctx, lineup.Wanted{Model: c.Model, KeyReference: c.KeyReference, Agents: c.Roster.Agents, Resolve: c.Credential})
	if err != nil {
		return err
	}
	r.Use(c)
	defer r.DB.WakeAll()
	return r.DB.Insist(ctx, func(tx *store.Tx) error {
		return errors.Join(audit.Append(tx, audit.System("service"), action, "", audit.Detail{"version": r.Version}), r.SyncPeople(tx), saveOutline(tx, c))
	})
}

// fingerprint changes when anything that the settings are read from does.
func (r *running) fingerprint(credentialFiles []string) string {
	home := r.Service.Config.Home
	revision, err := vault.Revision(r.DB)
	parts := []string{fmt.Sprint(revision, err)}
	paths := append([]string{home.ConfigFile(), home.Agents()}, credentialFiles...)
	folders, _ := os.ReadDir(home.Agents()) // the folder's own fingerprint tells of an error
	for _, folder := range folders {
		paths = append(paths, filepath.Join(home.Agents(), folder.Name()))
	}
	for _, path := range paths {
		parts = append(parts, words.Fingerprint(path, "workspace", "trash"))
	}
	return strings.Join(parts, "")
}

// A reloader reads the files again when they change.
type reloader struct {
	*running
	// files are the credential files that the last reading named, and tried what it saw.
	files   []string
	tried   string
	problem string
}

func (r *running) watch(ctx context.Context, atStart string) {
	l := &reloader{running: r, files: slices.Clone(r.App.Config().CredentialFiles), tried: atStart}
	ticker := time.NewTicker(reloadPoll)
	defer ticker.Stop()
	for last := atStart; ; {
		select {
		case <-ctx.Done():
			return
		case <-r.Reload:
			l.reload(ctx)
		case <-ticker.C:
			now := l.fingerprint(l.files)
			if now == last && now != l.tried {
				l.reload(ctx)
			}
			last = now
		}
	}
}

func (l *reloader) reload(ctx context.Context) {
	l.tried = l.fingerprint(l.files)
	// Even if the files are wrong, a new secret must be masked from now on.
	masking := l.Vault.MaskAll(ctx)
	c, err := config.Load(l.Service.Config.Home, l.Plugins)
	var next settings
	if err = cmp.Or(masking, err); err == nil {
		next, err = l.prepare(ctx, c)
		l.files = slices.Clone(c.CredentialFiles)
	}
	if err == nil {
		err = l.apply(ctx, next, "config.reloaded")
	}
	if ctx.Err() != nil {
		return
	}
	if err == nil {
		l.links.replace(next.adapters)
		slog.Info("reloaded", "agents", c.Roster.IDs(), "channels", c.Delivery.Channels)
	}
	if err := l.report(ctx, err); err != nil {
		slog.Error("the outcome of a reload could not be recorded", "error", err)
	}
}

// report tells people once of each problem, and of its end.
func (l *reloader) report(ctx context.Context, failure error) error {
	before, text := l.problem, "✅ The settings are valid again, and in force."
	if l.problem = ""; failure != nil {
		l.problem = l.DB.Secrets.Scrub(failure.Error())
		slog.Error("the changed settings were refused, and the last good ones stay in force", "problem", l.problem)
		text = "⚠️ The changed settings are invalid, so the last good ones stay in force:\n" + words.Shorten(l.problem, 2000)
	}
	if l.problem == before {
		return nil
	}
	return l.DB.Write(ctx, func(tx *store.Tx) (err error) {
		if failure != nil {
			err = audit.Append(tx, audit.System("service"), "config.refused", "", audit.Detail{"cause": l.problem})
		}
		return errors.Join(err, l.Outbox.Notify(tx, relay.Letter{Kind: relay.Notice, Text: channel.Plain(text)}))
	})
}
