// Package rocketchat connects Countersign to Rocket.Chat 6.10 or later as an ordinary
// account: it posts over REST, listens over the realtime socket, and needs no App.
//
// Every message posted after the first start, in a room that the bot had joined by
// then, is reported, also across outages and restarts, and so is every edit since. Nothing older
// is. A send carries its key as the message id, so repeating it never posts twice. The token goes to the
// configured server only, and appears in no error or log.
package rocketchat

import (
	"context"
	"errors"
	"log/slog"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"
	"unicode/utf16"

	"countersign/channel"
)

// Kind makes Rocket.Chat available to the configuration file.
var Kind = channel.Kind{
	Name:         "rocketchat",
	Settings:     func() channel.Settings { return &settings{MaxMessageSize: 5000} },
	CheckAccount: checkAccount,
	Setup: &channel.Setup{
		Intro: "Create a user with the roles bot and user, and leave its e-mail address unverified, or signing in asks for a mailed code.\n" +
			"As that user, add a token under Profile > Personal Access Tokens,\n" +
			"with Ignore Two Factor Authentication chosen. The user id is shown with the token.",
		Questions: []channel.Question{
			{Key: "url", Prompt: "Address at which you open Rocket.Chat"},
			{Key: "user_id", Prompt: "The bot's user id"},
			{Key: "token", Prompt: "Personal access token"},
		},
	},
}

const (
	commandPrefix = "!"
	// minMessageSize leaves room for a card.
	minMessageSize = 500
	findUserID     = "remove the line and run `countersign pair PERSON`, which needs no id"
)

func checkAccount(id string) error {
	if id == "" || strings.HasPrefix(id, "@") || !isWord(id) {
		return errors.New("a Rocket.Chat account is given by its user id, such as Xq3bZk8sLm2Tn7vRw, not by name; " + findUserID)
	}
	return nil
}

func isWord(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
}

type settings struct {
	URL            string         `toml:"url"`
	UserID         string         `toml:"user_id"`
	Token          channel.Secret `toml:"token"`
	MaxMessageSize int            `toml:"max_message_size"`
}

func (s *settings) Check() error {
	refuse := func(key, reason string) error { return &channel.SettingError{Key: key, Reason: reason} }
	u, err := url.Parse(s.URL)
	switch {
	case err != nil || u.Hostname() == "" || (u.Scheme != "http" && u.Scheme != "https"):
		return refuse("url", `must be the address at which you open Rocket.Chat, such as "https://chat.example.com"`)
	case u.User != nil || strings.ContainsAny(s.URL, "?#"):
		return refuse("url", "must hold no user name, password, query or fragment; keep only the host and the path of the install")
	case checkAccount(s.UserID) != nil:
		return refuse("user_id", "must be the bot's user id, not its name; Rocket.Chat shows it together with a new personal access token")
	case s.Token == "":
		return refuse("token", `is missing; create a personal access token in the bot's profile and refer to it, as in "env:ROCKETCHAT_TOKEN"`)
	case s.MaxMessageSize < minMessageSize:
		return refuse("max_message_size", "must be at least 500; give the server's Message_MaxAllowedSize, or remove it for 5000")
	}
	return nil
}

func (s *settings) Open(env channel.Env) (channel.Adapter, error) {
	if err := s.Check(); err != nil {
		return nil, err
	}
	token := strings.TrimSpace(string(s.Token))
	if token == "" || !isWord(token) {
		return nil, &channel.SettingError{Key: "token", Reason: "is blank or holds spaces or line breaks; give the personal access token alone"}
	}
	log := env.Log
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	api := newClient(strings.TrimRight(s.URL, "/"), s.UserID, token, "channels."+env.Name)
	return &adapter{
		api: api, rooms: newDirectory(api), log: log, maxSize: s.MaxMessageSize,
		timing: timing{ping: 10 * time.Second, silent: 25 * time.Second, retry: time.Second},
	}, nil
}

type timing struct {
	ping   time.Duration // between pings, and between checks of the token
	silent time.Duration // without any frame, after which a socket is given up
	retry  time.Duration // before a room's second catch-up; it doubles
}

type adapter struct {
	api     *client
	rooms   *directory
	log     *slog.Logger
	maxSize int
	timing  timing
	socket  atomic.Pointer[socket] // logged in, while Run runs
}

var _ interface {
	channel.Adapter
	channel.Editor
	channel.Deleter
	channel.Finder
	channel.Threader
	channel.ThreadReader
	channel.Reactor
	channel.Typist
	channel.FileSender
	channel.Downloader
	channel.Prober
} = (*adapter)(nil)

// Traits lists no pace, as the bot role is exempt from the server's limits on sending. No role is exempt from
// the limit on the method that rewrites cards, whose refusal says how long to wait.
func (a *adapter) Traits() channel.Traits {
	return channel.Traits{
		Prefix: commandPrefix,
		Fits:   func(t channel.Text) bool { return utf16Len(render(t)) <= a.maxSize },
		// Above the socket's own limit plus one catch-up pass, so that Run names the cause first.
		Silence: time.Minute,
	}
}

func utf16Len(s string) int {
	n := 0
	for _, r := range s {
		n += utf16.RuneLen(r)
	}
	return n
}

const (
	// maxQueued messages wait while a catch-up or the inbox is busy. Past that the
	// connection is given up, and the next catch-up fetches them.
	maxQueued    = 4096
	checkTimeout = 3 * time.Second
)

func (a *adapter) Run(ctx context.Context, in channel.Inbox) error {
	err := a.connect(ctx, in)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	// A server that revokes a token may just hang up.
	if is(err, socketClosed) {
		if refusal := a.checkToken(ctx); refusal != nil {
			return refusal
		}
	}
	return err
}

func (a *adapter) connect(ctx context.Context, in channel.Inbox) error {
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)

	feed, err := openFeed(ctx, a, in)
	if err != nil {
		return err
	}
	sock, err := dial(ctx, a.api, a.timing.silent)
	if err != nil {
		return err
	}
	defer sock.close()
	// Subscribing comes before catching up, so that no message falls between the two.
	if err := sock.subscribe(); err != nil {
		return err
	}
	a.socket.Store(sock)
	defer a.socket.Store(nil)

	live, pongs := make(chan liveMessage, maxQueued), make(chan struct{}, 1)
	beside := func(work func() error) { workers.Go(func() { stop(channel.Contain(work)) }) }
	beside(func() error { return listen(sock, live, pongs) })
	beside(func() error {
		return every(ctx, a.timing.ping, func() error { return sock.write(map[string]string{"msg": "ping"}) })
	})
	// A socket whose token is revoked may stay open and answer pings, yet carry nothing.
	beside(func() error { return every(ctx, a.timing.ping, func() error { return a.checkToken(ctx) }) })

	stop(feed.follow(ctx, live, pongs))
	return context.Cause(ctx)
}

func listen(sock *socket, live chan<- liveMessage, pongs chan<- struct{}) error {
	for {
		f, err := sock.read(time.Now().Add(sock.silent))
		switch {
		case err != nil:
			return err
		case f.kind == "nosub":
			return sock.api.fail(socketClosed, "the server ended the subscription to messages")
		case f.kind == "pong":
			select {
			case pongs <- struct{}{}:
			default:
			}
		case f.live != nil && (f.live.member == nil || *f.live.member):
			select {
			case live <- *f.live:
			default:
				return sock.api.fail(socketClosed, "messages came faster than they could be stored")
			}
		}
	}
}

// checkToken fails only if the token is certainly refused.
func (a *adapter) checkToken(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	if _, err := a.rooms.identify(ctx); is(err, tokenRefused) {
		return err
	}
	return nil
}

func every(ctx context.Context, period time.Duration, do func() error) error {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
			if err := do(); err != nil {
				return err
			}
		}
	}
}
