// Package setup takes a home from nothing to people who can approve.
//
// It adds to countersign.toml in one write, after the last answer, and changes nothing that
// is there. A credential goes to the vault or stays a reference, and is never written or
// shown. Only the checks and pairing links make requests.
package setup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"countersign/channel/people"
	"countersign/cmd/internal/app"
	"countersign/cmd/internal/config"
	"countersign/store/scrub"
	"countersign/store/vault"
)

// Options are the flags of `countersign init`.
type Options struct {
	// Unattended takes every answer from these options, and asks nothing.
	Unattended bool

	Model, BaseURL, APIKey string
	// Price is "free", or dollars per million tokens as "IN,OUT".
	Price    string
	Channels []string
	// Settings are "KIND.KEY=VALUE".
	Settings []string
	Approver string
	// Store copies referenced credentials into the vault.
	Store bool

	// Slot holds the master key of a new vault.
	Slot    string
	NoCheck bool
}

// A Wizard is one run of `countersign init`.
type Wizard struct {
	Options
	Home    config.Home
	Plugins config.Plugins
	Secrets *scrub.Scrubber
	Ask     *Prompter

	// old is nil in a new home.
	old *config.Config
	// tables are finished, and not yet in the file.
	tables []table
	app    *app.App

	offeredPassphrase bool
}

// A table is one that the file is to get. It holds references, and no credential.
type table struct {
	Path    []string
	Comment string
	Entries []config.Entry
}

// Run asks, checks and writes. It returns the name of the approver who should pair now, if any.
func (w *Wizard) Run(ctx context.Context) (approver string, err error) {
	if w.old, err = config.Load(w.Home, w.Plugins); err != nil && !errors.Is(err, config.ErrNoConfig) {
		return "", fmt.Errorf("init adds only to valid settings, and has changed nothing; mend this first: %w", err)
	}
	defer func() {
		if w.app != nil {
			err = errors.Join(err, w.app.Close())
		}
	}()
	if approver, err = w.gather(ctx); ctx.Err() != nil {
		err = ErrStopped
	}
	if err != nil {
		return "", fmt.Errorf("%w\n%s was not changed. %s", err, w.Home.ConfigFile(), w.wayOn())
	}
	return approver, w.write(context.WithoutCancel(ctx), approver)
}

func (w *Wizard) gather(ctx context.Context) (string, error) {
	given, err := w.checkOptions()
	if err != nil {
		return "", err
	}
	w.Ask.Say("Setting up %s.", w.Home)
	if err := w.resume(ctx); err != nil {
		return "", err
	}
	if err := w.addModel(ctx); err != nil {
		return "", err
	}
	if err := w.addChannels(ctx, given); err != nil {
		return "", err
	}
	return w.chooseApprover(ctx)
}

// checkOptions refuses wrong flags before anything is billed or stored.
func (w *Wizard) checkOptions() ([]channelForm, error) {
	if w.Slot != "" {
		if slot, err := vault.ParseSlot(w.Slot); err != nil || slot == vault.Passphrase {
			return nil, errors.New("--vault must be keyring, systemd or file")
		}
	}
	if w.Approver != "" {
		if err := w.checkApprover(strings.ToLower(w.Approver)); err != nil {
			return nil, err
		}
	}
	if err := checkFlagReference("--api-key", w.APIKey); err != nil {
		return nil, err
	}
	return w.formsFromFlags()
}

func (w *Wizard) people() []people.Person {
	if w.old == nil {
		return nil
	}
	return w.old.People
}

func (w *Wizard) checkApprover(name string) error {
	if p, listed := Find(w.people(), name); listed && p.Role != people.Approver {
		return fmt.Errorf("%s is a %s; name someone else, or run `countersign pair %[1]s --role approver`", name, p.Role)
	}
	return people.CheckName(name)
}

func (w *Wizard) chooseApprover(ctx context.Context) (name string, err error) {
	if w.Unattended {
		return strings.ToLower(w.Approver), nil
	}
	if i := slices.IndexFunc(w.people(), isApprover); i >= 0 {
		if name = w.people()[i].Name; len(w.tables) == 0 {
			return "", nil
		}
	}
	w.Ask.Say("\nAn approver decides what agents may do. More people can be added later.")
	err = w.Ask.insist(ctx, "The approver's name, as one word", name, func(answer string) error {
		name = strings.ToLower(answer)
		return w.checkApprover(name)
	})
	return name, err
}

func (w *Wizard) write(ctx context.Context, approver string) error {
	if w.old == nil {
		if err := errors.Join(config.WriteStarterAgent(w.Home), os.MkdirAll(w.Home.Tasks(), 0o700)); err != nil {
			return err
		}
	}
	c, err := config.Edit(ctx, w.Home, w.Plugins, func(d *config.Editor) error {
		for _, t := range w.tables {
			if err := d.Add(t.Path, t.Comment, t.Entries...); err != nil {
				return err
			}
		}
		return listApprover(d, approver)
	})
	if err != nil {
		return err
	}
	w.Ask.Say("\nThe settings are in %s, and the agents in %s.", w.Home.ConfigFile(), w.Home.Agents())
	for _, ch := range c.Channels {
		if !slices.Contains(c.Approvals.Channels, ch.Name) {
			w.Ask.Say("No card goes to %s until you add it to approvals.channels.", ch.Name)
		}
	}
	if len(c.Channels) == 0 {
		w.Ask.Say("There is no messenger yet; run `countersign init` again to add one.")
	}
	if !slices.ContainsFunc(c.People, isApprover) {
		w.Ask.Say("There is no approver yet; add one with `countersign pair NAME`.")
	}
	if w.resumable() {
		_ = os.Remove(w.progressFile()) // there may be none, and resume skips what the settings have
	}
	return nil
}

// listApprover also gives them each channel's only account, where that is nobody's.
func listApprover(d *config.Editor, name string) error {
	c, err := d.Config()
	if err != nil || name == "" {
		return err
	}
	var entries []config.Entry
	person, listed := Find(c.People, name)
	if !listed {
		entries = append(entries, config.Entry{Key: "role", Value: string(people.Approver)})
	}
	for _, ch := range c.Channels {
		if s := ch.Kind.Setup; s != nil && s.Account != "" && person.Accounts[ch.Name] == "" && !taken(c, ch) {
			entries = append(entries, config.Entry{Key: ch.Name, Value: s.Account})
		}
	}
	return d.Add([]string{"people", name}, `Add people and their accounts with "countersign pair NAME".`, entries...)
}
