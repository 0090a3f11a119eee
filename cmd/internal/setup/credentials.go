package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/zalando/go-keyring"

	"countersign/cmd/internal/app"
	"countersign/cmd/internal/config"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/store/scrub"
	"countersign/store/vault"
)

const keyringTimeout = 5 * time.Second

// errNoSlot means that the person wants none of the slots.
var errNoSlot = errors.New("no slot was chosen")

func checkFlagReference(flag, value string) error {
	if reference, err := config.IsReference(value); value != "" && (!reference || err != nil) {
		return fmt.Errorf("%s takes env:NAME, file:PATH or secret:NAME, as others can read a command line; add --store to copy the value into the vault", flag)
	}
	return nil
}

// checkCredentials refuses answers that cannot be credentials, and registers the others with the scrubber.
func (w *Wizard) checkCredentials(f form) error {
	for _, field := range f.secrets() {
		reference, err := config.IsReference(field.answer)
		if !reference {
			if _, err = (&config.Config{}).Credential(field.answer); err == nil && len(field.answer) < scrub.MinLength {
				err = fmt.Errorf("it has under %d characters, which is too short to be kept secret", scrub.MinLength)
			}
		}
		if err != nil {
			field.answer = ""
			return fmt.Errorf("%s: %w", field.key, err)
		}
		if !reference {
			w.Secrets.Add(field.answer)
		}
	}
	return nil
}

func (w *Wizard) resolve(ctx context.Context, answer string) (string, error) {
	c := config.Config{Home: w.Home, Vault: func(name string) (string, error) {
		if err := w.open(ctx); err != nil {
			return "", err
		}
		return w.app.Vault.Get(ctx, name)
	}}
	value, err := c.Credential(answer)
	w.Secrets.Add(value)
	return value, err
}

// open opens the database, which a home gets only once it is needed.
func (w *Wizard) open(ctx context.Context) (err error) {
	if w.app != nil {
		return nil
	}
	if err := os.MkdirAll(string(w.Home), 0o700); err != nil {
		return err
	}
	running, err := store.Locked(w.Home.Lock())
	if running {
		err = app.RefuseMigration(w.Home, w.Plugins.Modules)
	}
	if err != nil {
		return err
	}
	w.app, err = app.Open(ctx, w.vaultOptions(ctx, w.Slot), w.Secrets, w.Plugins.Modules)
	return err
}

func (w *Wizard) vaultOptions(ctx context.Context, slot string) vault.Options {
	return vault.Options{Home: string(w.Home), Backend: vault.Slot(slot), Passphrase: func() (string, error) {
		if !w.resumable() {
			return "", nil
		}
		return w.Ask.AskHidden(ctx, "Recovery passphrase or key")
	}}
}

// storeFields moves the form's credentials into the vault.
func (w *Wizard) storeFields(ctx context.Context, f form) error {
	for _, field := range f.secrets() {
		reference, _ := config.IsReference(field.answer) // checkCredentials has seen it
		if reference && (!w.Store || strings.HasPrefix(field.answer, "secret:")) {
			continue
		}
		value, err := w.resolve(ctx, field.answer)
		if err != nil {
			return fmt.Errorf("%s: %s: %w", f.name, field.key, err)
		}
		name, err := w.store(ctx, f.name, value)
		if err != nil {
			return err
		}
		field.answer = "secret:" + name
		w.Ask.Say("It is in the vault as %s.", field.answer)
	}
	return nil
}

// store puts a credential in the vault and returns the name that it chose. It never replaces
// a secret, as something else may use it.
func (w *Wizard) store(ctx context.Context, stem, value string) (string, error) {
	if err := w.open(ctx); err != nil {
		return "", err
	}
	slots, slotsErr := vault.Slots(w.app.DB)
	secrets, err := vault.List(w.app.DB)
	if err := errors.Join(err, slotsErr); err != nil {
		return "", err
	}
	name := stem
	for n := 2; slices.ContainsFunc(secrets, func(s vault.Secret) bool { return s.Name == name }); n++ {
		if held, err := w.app.Vault.Get(ctx, name); err != nil {
			return "", err
		} else if held == value {
			break
		}
		name = fmt.Sprintf("%s-%d", stem, n)
	}
	set := func() error { return w.app.Vault.Set(ctx, app.Operator, name, value, nil) }
	if len(slots) > 0 || w.Unattended || cmp.Or(w.Slot, os.Getenv("COUNTERSIGN_SECRET_BACKEND")) != "" {
		err = set()
	} else {
		err = w.makeVault(ctx, set)
	}
	if err != nil {
		return name, err
	}
	// At a terminal a passphrase is offered for an older vault too, whose set-up may have stopped here.
	if w.offeredPassphrase || slices.Contains(slots, vault.Passphrase) || len(slots) > 0 && !w.resumable() {
		return name, nil
	}
	w.offeredPassphrase = true
	if _, err := os.Stat(w.app.Vault.KeyFile()); err == nil {
		w.Ask.Say("The master key is in clear in %s: whoever can read the home can read every secret.", w.app.Vault.KeyFile())
	}
	return name, w.addPassphrase(ctx)
}

// makeVault asks for a slot until the first secret could be set.
func (w *Wizard) makeVault(ctx context.Context, set func() error) error {
	w.Ask.Say("\nCredentials are encrypted under a master key. Where should that be kept?")
	var choices []string
	offer := func(works bool, slot vault.Slot, what string) {
		if works {
			choices = append(choices, string(slot))
			w.Ask.Say("  %-8s %s", slot, what)
		}
	}
	forService := vault.PrefersSystemd(string(w.Home))
	offer(!forService && keyringAnswers(ctx), vault.Keyring, "in this desktop's keyring")
	offer(forService || hasSystemdCredentials() && os.Geteuid() == 0, vault.Systemd, "in a systemd credential, for a service on this machine")
	fallback := cmp.Or(choices...)
	offer(true, vault.File, "in clear, in a file beside the database")
	offer(true, "none", "nowhere: give env:NAME or file:PATH instead of the credential")
	if fallback == "" && hasSystemdCredentials() {
		w.Ask.Say("To seal it in a systemd credential instead, press Ctrl-C and run this command with sudo alone, without -u.")
	}
	return repeat(func() (bool, error) {
		slot, err := w.Ask.Choose(ctx, "Keep the master key in", fallback, choices...)
		if err != nil {
			return true, err
		}
		if slot == "none" {
			return true, errNoSlot
		}
		w.app.Vault, fallback = vault.New(w.app.DB, w.vaultOptions(ctx, slot)), ""
		if err = set(); !refusal.Is(err) {
			return true, err
		}
		return w.Ask.accepted(err), nil
	})
}

func (w *Wizard) addPassphrase(ctx context.Context) error {
	add := func(passphrase string) error {
		if passphrase == "" {
			return nil
		}
		return w.app.Vault.AddSlot(ctx, app.Operator, vault.Passphrase, passphrase)
	}
	if w.Unattended {
		return add(os.Getenv("COUNTERSIGN_PASSPHRASE"))
	}
	w.Ask.Say("You get a recovery key at the end, which opens the vault and the backups on another machine. A passphrase can do so too.")
	return repeat(func() (bool, error) {
		passphrase, err := w.Ask.AskHidden(ctx, "New recovery passphrase (Enter for none)")
		again := passphrase
		if err == nil && passphrase != "" {
			again, err = w.Ask.AskHidden(ctx, "The same again")
		}
		if err != nil {
			return true, err
		}
		if again != passphrase {
			return w.Ask.accepted(errors.New("the two differ")), nil
		}
		return w.Ask.accepted(add(passphrase)), nil
	})
}

// keyringAnswers reports whether a desktop keyring is available, by looking up an item that does not exist.
func keyringAnswers(ctx context.Context) bool {
	// Without a bus, the library would start one that nobody stops.
	if _, err := os.Stat(fmt.Sprintf("/run/user/%d/bus", os.Getuid())); err != nil && os.Getenv("DBUS_SESSION_BUS_ADDRESS") == "" {
		return false
	}
	answer := make(chan error, 1)
	go func() {
		_, err := keyring.Get("countersign", "probe")
		answer <- err
	}()
	select {
	case err := <-answer:
		return err == nil || errors.Is(err, keyring.ErrNotFound)
	case <-time.After(keyringTimeout):
		return true // it is locked, and is asking the person
	case <-ctx.Done():
		return false
	}
}

func hasSystemdCredentials() bool {
	_, missing := exec.LookPath("systemd-creds")
	_, notBooted := os.Stat("/run/systemd/system")
	return missing == nil && notBooted == nil
}
