// Package telegram connects Countersign to Telegram through the Bot API.
//
// An update is confirmed only after the inbox has stored it. A send is reported as not
// sent only when that is certain. Text cannot ping anyone, become a tappable command
// or cause a link preview. No error or log line holds the token.
package telegram

import (
	"fmt"
	"log/slog"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"countersign/channel"
)

// Kind makes Telegram available to the configuration file.
var Kind = channel.Kind{
	Name: "telegram",
	Settings: func() channel.Settings {
		return &settings{APIURL: "https://api.telegram.org", FloodPacing: true, PollTimeout: "20s"}
	},
	CheckAccount: checkAccount,
	Setup: &channel.Setup{
		Intro: "In Telegram, send /newbot to @BotFather. It answers with the bot's token.",
		Questions: []channel.Question{
			{Key: "api_url", Prompt: "Bot API address"},
			{Key: "token", Prompt: "Bot token"},
		},
	},
}

// maxPollTimeout is the longest that Telegram holds a poll.
const maxPollTimeout = 50 * time.Second

// tokenCharacters are those that can stand in a URL's path as they are. Whether they
// make a token is for Telegram to say.
var tokenCharacters = regexp.MustCompile(`^[\w:.~-]+$`)

type settings struct {
	Token       channel.Secret `toml:"token"`
	APIURL      string         `toml:"api_url"`
	FloodPacing bool           `toml:"flood_pacing"`
	PollTimeout string         `toml:"poll_timeout"`
}

func (s *settings) Check() error {
	if s.Token == "" {
		return &channel.SettingError{
			Key:    "token",
			Reason: `is missing; get one from @BotFather and refer to it, as in "env:TELEGRAM_TOKEN"`,
		}
	}
	// The reason does not quote the address, since people paste the token into it.
	u, err := url.Parse(s.APIURL)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" ||
		u.User != nil || strings.ContainsAny(s.APIURL, "?#") {
		return &channel.SettingError{
			Key:    "api_url",
			Reason: `must be an http or https address without a password or query, such as "https://api.telegram.org"`,
		}
	}
	_, err = s.pollTimeout()
	return err
}

func (s *settings) pollTimeout() (time.Duration, error) {
	d, err := time.ParseDuration(s.PollTimeout)
	if err != nil || d < time.Second || d > maxPollTimeout || d%time.Second != 0 {
		return 0, &channel.SettingError{
			Key:    "poll_timeout",
			Reason: fmt.Sprintf(`must be whole seconds from "1s" to "50s", not %q; remove it to get "20s"`, s.PollTimeout),
		}
	}
	return d, nil
}

func (s *settings) Open(env channel.Env) (channel.Adapter, error) {
	if err := s.Check(); err != nil {
		return nil, err
	}
	pollTimeout, err := s.pollTimeout()
	if err != nil {
		return nil, err
	}
	token := strings.TrimSpace(string(s.Token))
	if !tokenCharacters.MatchString(token) {
		return nil, &channel.SettingError{
			Key:    "token",
			Reason: "is not a bot token; copy all of it from @BotFather (digits, a colon, then letters and digits) and nothing else",
		}
	}
	api, err := newClient(strings.TrimRight(s.APIURL, "/"), token)
	if err != nil {
		return nil, err
	}
	log := env.Log
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	explain := explainer{channelName: env.Name, token: token}
	return &adapter{
		api:     api,
		explain: explain,
		log:     log,
		paced:   s.FloodPacing,
		poller:  &poller{api: api, explain: explain, log: log, timeout: pollTimeout},
	}, nil
}

func checkAccount(id string) error {
	// Ids are compared as text, so "+7" and "007" would never match anyone.
	if n, err := strconv.ParseInt(id, 10, 64); err == nil && n > 0 && formatID(n) == id {
		return nil
	}
	const howToFind = "remove the line and run `countersign pair PERSON`, which needs no id"
	if strings.HasPrefix(id, "@") {
		return fmt.Errorf("%q is a user name, which can pass to someone else; %s", id, howToFind)
	}
	return fmt.Errorf("%q is not a Telegram account id, which is a positive number such as 123456789; %s", id, howToFind)
}

func formatID(id int64) string { return strconv.FormatInt(id, 10) }
