package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"countersign/cmd/internal/config"
)

// A field is one key of a table, and its answer so far.
type field struct {
	key, prompt string
	secret      bool
	answer      string
	// answered may set the defaults of later fields.
	answered func()
}

// A form is the questions for one table, and the ways to test their answers.
type form struct {
	// name is shown to people, and names the secrets in the vault.
	name   string
	fields []*field
	// optional means that the set-up can do without the table.
	optional bool
	// valid checks the answers offline. probe makes requests, and gets the resolved credentials.
	valid func(answers map[string]string) error
	probe func(ctx context.Context, answers map[string]string) error
}

func (f form) answers() map[string]string {
	answers := map[string]string{}
	for _, field := range f.fields {
		answers[field.key] = field.answer
	}
	return answers
}

// fill asks until the answers work, and leaves references in place of the credentials. It
// reports false if the person has dropped the table.
func (w *Wizard) fill(ctx context.Context, f form) (kept bool, err error) {
	err = repeat(func() (bool, error) {
		if err := w.askFields(ctx, f.fields); err != nil {
			return true, err
		}
		choice, err := w.checkAnswers(ctx, f)
		if err != nil || choice != "skip" {
			return choice == "drop", err
		}
		if err = w.storeFields(ctx, f); errors.Is(err, errNoSlot) {
			w.Ask.Say("Answer with env:NAME or file:PATH instead.")
			return false, nil
		}
		kept = true
		return true, err
	})
	return kept, err
}

func (w *Wizard) askFields(ctx context.Context, fields []*field) (err error) {
	for _, f := range fields {
		switch {
		case w.Unattended:
		case f.secret:
			hint := " (or env:NAME or file:PATH)"
			if reference, err := config.IsReference(f.answer); reference && err == nil {
				hint += " [" + f.answer + "]"
			} else if f.answer != "" {
				hint += " [as before]"
			}
			var typed string
			typed, err = w.Ask.AskHidden(ctx, f.prompt+hint)
			f.answer = cmp.Or(strings.TrimSpace(typed), f.answer)
		default:
			f.answer, err = w.Ask.ask(ctx, f.prompt, f.answer)
		}
		if err != nil {
			return err
		}
		if f.answered != nil {
			f.answered()
		}
	}
	return nil
}

// checkAnswers tests the answers. It returns "retry", "drop", or "skip" to keep them without more tests.
func (w *Wizard) checkAnswers(ctx context.Context, f form) (string, error) {
	choices, labels := []string{"retry"}, []string{"retry"}
	problem := cmp.Or(w.checkCredentials(f), f.valid(f.answers()))
	wellFormed := problem == nil
	if wellFormed && !w.NoCheck {
		choices, labels = append(choices, "skip"), append(labels, "skip (keep the answers unchecked)")
		problem = w.probe(ctx, f)
	}
	switch {
	case ctx.Err() != nil:
		return "", ErrStopped
	case problem == nil:
		return "skip", nil
	case errors.Is(problem, ErrStopped):
		return "", problem
	case w.Unattended && wellFormed:
		return "", fmt.Errorf("%s: %w (--no-check skips this check)", f.name, problem)
	case w.Unattended:
		return "", fmt.Errorf("%s: %w", f.name, problem)
	}
	w.Ask.accepted(problem)
	if f.optional {
		choices, labels = append(choices, "drop"), append(labels, "drop (leave "+f.name+" out)")
	}
	if len(choices) == 1 {
		return "retry", nil
	}
	return w.Ask.Choose(ctx, "What now? "+strings.Join(labels, ", "), "retry", choices...)
}

func (w *Wizard) probe(ctx context.Context, f form) (err error) {
	answers := f.answers()
	for _, field := range f.secrets() {
		if answers[field.key], err = w.resolve(ctx, field.answer); err != nil {
			return fmt.Errorf("%s: %w", field.key, err)
		}
	}
	return f.probe(ctx, answers)
}

func (f form) secrets() []*field {
	return slices.DeleteFunc(slices.Clone(f.fields), func(f *field) bool { return !f.secret || f.answer == "" })
}
