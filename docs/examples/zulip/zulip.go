// Package zulip connects Countersign to a Zulip bot's direct messages.
package zulip

import (
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"countersign/channel"
)

// Kind makes Zulip available to the configuration file.
var Kind = channel.Kind{
	Name:     "zulip",
	Settings: func() channel.Settings { return &settings{Poll: "2s"} },
	CheckAccount: func(id string) error {
		if _, err := strconv.ParseUint(id, 10, 63); err != nil {
			return errors.New("must be a number, which Zulip shows as the user ID in a person's profile")
		}
		return nil
	},
}

type settings struct {
	URL   string         `toml:"url"`
	Email string         `toml:"email"`
	Key   channel.Secret `toml:"key"`
	Poll  string         `toml:"poll"`
}

func (s *settings) Check() error {
	if u, err := url.Parse(s.URL); err != nil || u.Scheme != "https" || u.Host == "" || u.User != nil {
		return &channel.SettingError{Key: "url", Reason: `must be an https address, such as "https://chat.example.com"`}
	}
	if s.Email == "" {
		return &channel.SettingError{Key: "email", Reason: "is missing; copy it from the bot's settings"}
	}
	if s.Key == "" {
		return &channel.SettingError{Key: "key", Reason: `is missing; refer to the bot's API key, as in "secret:zulip"`}
	}
	if d, err := time.ParseDuration(s.Poll); err != nil || d <= 0 {
		return &channel.SettingError{Key: "poll", Reason: `must be a pause such as "2s"`}
	}
	return nil
}

func (s *settings) Open(env channel.Env) (channel.Adapter, error) {
	poll, err := time.ParseDuration(s.Poll)
	return &adapter{
		name: env.Name, api: strings.TrimSuffix(s.URL, "/") + "/api/v1", email: s.Email, key: s.Key, poll: poll,
		client: &http.Client{
			Timeout:       30 * time.Second,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}, err
}

type adapter struct {
	name, api, email string
	key              channel.Secret
	poll             time.Duration
	client           *http.Client
}

func (a *adapter) Traits() channel.Traits {
	return channel.Traits{
		Prefix: prefix,
		// Zulip takes 10,000 characters. The rest is left for a card's actions.
		Fits:    func(t channel.Text) bool { return utf8.RuneCountInString(fenced(t)) <= 9000 },
		Silence: a.poll + time.Minute,
		// Zulip allows 200 requests a minute, and polls count too.
		Pace: channel.Pace{Overall: []channel.Rate{{Count: 120, Per: time.Minute}}},
	}
}

// prefix is not "/", with which Zulip's own commands start.
const prefix = "!"
