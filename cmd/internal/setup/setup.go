// Package setup takes a home from nothing to people who can approve.
//
// It adds to countersign.toml in one write, after the last answer, and changes nothing that
// is there. A credential goes to the vault or stays a reference, and is never written or
// shown. Only the checks and pairing links make requests.
package setup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"countersign/channel/people"
	"countersign/cmd/internal/app"
	"countersign/cmd/internal/config"
	"countersign/store"
	"countersign/store/scrub"
	"countersign/store/text"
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

// A table is a TOML table to be added to the file. It holds references, never credentials.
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
		return "", fmt.Errorf("%w\n%s was not changed. %s", err, w.Home.ConfigFile(), w.howToContinue())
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
	c, err := config.Edit(ctx, w.Home, w.Plugins, func(editor *config.Editor) error {
		for _, t := range w.tables {
			if err := editor.Add(t.Path, t.Comment, t.Entries...); err != nil {
				return err
			}
		}
		return listApprover(editor, approver)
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

// listApprover adds the approver, and gives them the account of each single-account channel that nobody owns.
func listApprover(editor *config.Editor, name string) error {
	c, err := editor.Config()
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
	return editor.Add([]string{"people", name}, `Add people and their accounts with "countersign pair NAME".`, entries...)
}

const maxProgressBytes = 1 << 20

// progressFile keeps the finished steps of a set-up that was stopped.
func (w *Wizard) progressFile() string { return w.Home.Path(".init-progress.json") }

// resumable is false for piped answers, whose order must not depend on an earlier run.
func (w *Wizard) resumable() bool { return w.Ask.terminal && !w.Unattended }

func (w *Wizard) howToContinue() string {
	if w.resumable() && len(w.tables) > 0 {
		return "The finished steps are kept: run `countersign init` to go on."
	}
	return "Run `countersign init` again; --help lists the flags for unattended use."
}

func (w *Wizard) finish(t table) error {
	if w.tables = append(w.tables, t); !w.resumable() {
		return nil
	}
	data, err := json.Marshal(w.tables)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(string(w.Home), 0o700); err != nil {
		return err
	}
	return store.WriteFile(w.progressFile(), data)
}

func (w *Wizard) resume(ctx context.Context) error {
	var tables []table
	text, _ := text.ReadFile(w.progressFile(), maxProgressBytes)
	readable := json.Unmarshal([]byte(text), &tables) == nil // if not, the questions are asked again
	tables = slices.DeleteFunc(tables, func(t table) bool { return len(t.Path) == 0 || w.has(t.Path...) })
	if !w.resumable() || !readable || len(tables) == 0 {
		return nil
	}
	var names []string
	for _, t := range tables {
		names = append(names, t.Path[len(t.Path)-1])
	}
	choice, err := w.Ask.Choose(ctx, "Keep the answers from last time ("+strings.Join(names, ", ")+")? yes or no", "yes", "yes", "no")
	if choice == "yes" {
		w.tables = tables
	}
	return err
}

// has reports whether the model's or a channel's table is in the file, or finished.
func (w *Wizard) has(path ...string) bool {
	if slices.ContainsFunc(w.tables, func(t table) bool { return slices.Equal(t.Path, path) }) {
		return true
	}
	return w.old != nil && (len(path) == 1 || slices.ContainsFunc(w.old.Channels, func(ch config.Channel) bool {
		return ch.Name == path[1] || ch.Kind.Name == path[1]
	}))
}
