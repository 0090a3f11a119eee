package setup

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"countersign/channel"
	"countersign/cmd/internal/config"
	"countersign/engine/settings"
	"countersign/store/text"
)

// requestTimeout limits a request to a messenger.
const requestTimeout = 15 * time.Second

// A channelForm is the fields of one kind's table.
type channelForm struct {
	kind   channel.Kind
	fields []*field
}

// setting returns the field of s that has the key.
func setting(s channel.Settings, key string) (reflect.Value, error) {
	target := reflect.ValueOf(s).Elem()
	fields := settings.Fields(target.Type())
	if f, found := fields[key]; found {
		return target.FieldByIndex(f.Index), nil
	}
	return target, fmt.Errorf("there is no such setting; %s", text.Suggest(key, slices.Sorted(maps.Keys(fields))))
}

// field returns the form's field for a key, which starts out with its default.
func (f *channelForm) field(key, prompt string) (*field, error) {
	if i := slices.IndexFunc(f.fields, func(f *field) bool { return f.key == key }); i >= 0 {
		return f.fields[i], nil
	}
	value, err := setting(f.kind.Settings(), key)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.kind.Name, err)
	}
	added := &field{key: key, prompt: prompt, secret: value.Type() == reflect.TypeFor[channel.Secret]()}
	if !added.secret {
		added.answer = fmt.Sprint(value.Interface())
	}
	f.fields = append(f.fields, added)
	return added, nil
}

// build returns the settings that the answers make, and the entries that differ from the defaults.
func (f *channelForm) build(answers map[string]string) (channel.Settings, []config.Entry, error) {
	s := f.kind.Settings()
	var entries []config.Entry
	for _, field := range f.fields {
		target, err := setting(s, field.key)
		if err != nil {
			return nil, nil, err
		}
		var value any = answers[field.key]
		switch {
		case target.Kind() == reflect.Bool:
			value, err = strconv.ParseBool(answers[field.key])
		case target.CanInt():
			value, err = strconv.ParseInt(answers[field.key], 10, target.Type().Bits())
		case target.Kind() != reflect.String:
			return nil, nil, fmt.Errorf("%s can only be set in countersign.toml", field.key)
		}
		if err != nil {
			return nil, nil, fmt.Errorf("%s must be a value like %v", field.key, target.Interface())
		}
		if converted := reflect.ValueOf(value).Convert(target.Type()); !converted.Equal(target) {
			target.Set(converted)
			entries = append(entries, config.Entry{Key: field.key, Value: value})
		}
	}
	return s, entries, s.Check()
}

// formFor finds a kind's form among forms, or adds it.
func (w *Wizard) formFor(forms *[]channelForm, name string) (*channelForm, error) {
	if i := slices.IndexFunc(*forms, func(f channelForm) bool { return strings.EqualFold(f.kind.Name, name) }); i >= 0 {
		return &(*forms)[i], nil
	}
	var known []string
	for _, kind := range w.Plugins.Kinds {
		if known = append(known, kind.Name); !strings.EqualFold(kind.Name, name) {
			continue
		}
		f := channelForm{kind: kind}
		if kind.Setup != nil {
			for _, q := range kind.Setup.Questions {
				if _, err := f.field(q.Key, q.Prompt); err != nil {
					return nil, err
				}
			}
		}
		*forms = append(*forms, f)
		return &(*forms)[len(*forms)-1], nil
	}
	return nil, fmt.Errorf("there is no such messenger; %s", text.Suggest(name, known))
}

func (w *Wizard) formsFromFlags() (forms []channelForm, err error) {
	for _, name := range w.Channels {
		if _, err := w.formFor(&forms, name); err != nil {
			return nil, fmt.Errorf("--channel: %w", err)
		}
	}
	for _, given := range w.Settings {
		path, value, hasValue := strings.Cut(given, "=")
		name, key, hasKey := strings.Cut(path, ".")
		if !hasValue || !hasKey {
			return nil, errors.New("--set takes KIND.KEY=VALUE")
		}
		f, err := w.formFor(&forms, name)
		if err != nil {
			return nil, fmt.Errorf("--set: %w", err)
		}
		field, err := f.field(strings.ToLower(key), "")
		if err != nil {
			return nil, fmt.Errorf("--set %w", err)
		}
		if field.answer = strings.TrimSpace(value); field.secret {
			if err := checkFlagReference("--set "+path, field.answer); err != nil {
				return nil, err
			}
		}
	}
	for _, f := range forms {
		if _, _, err := f.build(form{fields: f.fields}.answers()); err != nil && !w.has("channels", f.kind.Name) {
			return nil, fmt.Errorf("%s: %w (give it as --set %[1]s.KEY=VALUE)", f.kind.Name, err)
		}
	}
	return forms, nil
}

func (w *Wizard) chooseChannels(ctx context.Context) (forms []channelForm, err error) {
	var offered []string
	fallback, first := "none", true
	for _, kind := range w.Plugins.Kinds {
		if w.has("channels", kind.Name) {
			first = false
		} else if kind.Setup != nil {
			if offered = append(offered, kind.Name); kind.Setup.Account != "" {
				fallback = kind.Name
			}
		}
	}
	if len(offered) == 0 {
		return nil, nil
	}
	if !first {
		fallback = "none"
	}
	w.Ask.Say("\nPeople hand out work and approve it in a messenger. Name one or more of: %s.", strings.Join(offered, ", "))
	err = w.Ask.insist(ctx, "Messengers to add", fallback, func(answer string) error {
		forms = nil
		for name := range strings.FieldsSeq(strings.NewReplacer(",", " ", ".", "").Replace(strings.ToLower(answer))) {
			if name == "none" || name == "and" {
				continue
			}
			if _, err := w.formFor(&forms, name); err != nil {
				return err
			}
		}
		return nil
	})
	return forms, err
}

func (w *Wizard) addChannels(ctx context.Context, forms []channelForm) (err error) {
	if !w.Unattended {
		if forms, err = w.chooseChannels(ctx); err != nil {
			return err
		}
	}
	for _, f := range forms {
		if w.has("channels", f.kind.Name) {
			w.Ask.Say("%s is set up already, and stays as it is; to change it, edit its table.", f.kind.Name)
		} else if err := w.addChannel(ctx, f); err != nil {
			return err
		}
	}
	return nil
}

func (w *Wizard) addChannel(ctx context.Context, f channelForm) error {
	if f.kind.Setup != nil && !w.Unattended {
		w.Ask.Say("\n%s", f.kind.Setup.Intro)
	}
	questions := form{
		name: f.kind.Name, fields: f.fields, optional: true,
		valid: func(answers map[string]string) error {
			_, _, err := f.build(answers)
			return err
		},
		probe: func(ctx context.Context, answers map[string]string) error {
			s, _, err := f.build(answers)
			if err != nil {
				return err
			}
			return w.identify(ctx, f.kind.Name, s)
		},
	}
	if kept, err := w.fill(ctx, questions); err != nil || !kept {
		return err
	}
	_, entries, err := f.build(questions.answers())
	if err != nil {
		return err
	}
	return w.finish(table{Path: []string{"channels", f.kind.Name}, Entries: entries})
}

func (w *Wizard) identify(ctx context.Context, name string, s channel.Settings) error {
	adapter, err := s.Open(idleEnv(name))
	prober, can := adapter.(channel.Prober)
	if err != nil || !can {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	bot, err := prober.Identify(ctx)
	if err == nil {
		w.Ask.Say("Connected to %s as %s.", name, bot)
	}
	return err
}

// idleEnv is for an adapter that is never run.
func idleEnv(name string) channel.Env {
	return channel.Env{Name: name, Log: slog.With("channel", name), Stdin: strings.NewReader(""), Stdout: &strings.Builder{}}
}
