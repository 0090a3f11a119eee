package telegram

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"regexp"
	"time"

	"github.com/go-telegram/bot"
	"github.com/go-telegram/bot/models"

	"countersign/channel"
)

const (
	// smallCallTimeout bounds the calls that post nothing.
	smallCallTimeout = 10 * time.Second
	// silenceMargin lets a stalled poll be reported as such before the core steps in.
	silenceMargin = 5 * time.Second

	maxNoteUnits        = 200
	maxMenuEntries      = 100
	maxDescriptionUnits = 256
)

var menuName = regexp.MustCompile(`^[a-z0-9_]{1,32}$`)

type adapter struct {
	api     *client
	explain explainer
	poller  *poller
	log     *slog.Logger
	paced   bool
}

var _ interface {
	channel.Adapter
	channel.Editor
	channel.Acknowledger
	channel.Deleter
	channel.Typist
	channel.Reactor
	channel.Drafter
	channel.FileSender
	channel.Downloader
	channel.Menu
	channel.Inviter
	channel.Prober
} = (*adapter)(nil)

func (a *adapter) Traits() channel.Traits {
	traits := channel.Traits{Prefix: "/", Fits: fits, Silence: a.poller.deadline() + silenceMargin}
	if a.paced {
		perChat := channel.Rate{Count: 3, Per: 3 * time.Second}
		traits.Pace = channel.Pace{
			Direct:  []channel.Rate{perChat},
			Room:    []channel.Rate{perChat, {Count: 20, Per: time.Minute}},
			Overall: []channel.Rate{{Count: 30, Per: time.Second}},
		}
	}
	return traits
}

func (a *adapter) Run(ctx context.Context, in channel.Inbox) error {
	err := a.poller.run(ctx, in)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

func (a *adapter) Acknowledge(ctx context.Context, press channel.Event, note string) error {
	ctx, cancel := context.WithTimeout(ctx, smallCallTimeout)
	defer cancel()
	_, err := a.api.AnswerCallbackQuery(ctx, &bot.AnswerCallbackQueryParams{
		CallbackQueryID: press.Token,
		Text:            shorten(note, maxNoteUnits),
	})
	if err != nil && !says(err, "query is too old") {
		return a.explain.request(err)
	}
	return nil
}

// Typing cannot be turned off: it ends with the next message, or after five seconds.
func (a *adapter) Typing(ctx context.Context, at channel.Place, on bool) error {
	if !on {
		return nil
	}
	topic, err := topicOf(at)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, smallCallTimeout)
	defer cancel()
	_, err = a.api.SendChatAction(ctx, &bot.SendChatActionParams{ChatID: at.Chat, MessageThreadID: topic, Action: models.ChatActionTyping})
	if err != nil && !lacksMethod(err) {
		return a.explain.in(at, err)
	}
	return nil
}

// SetCommands leaves out what the menu cannot hold. Such commands still work when typed.
func (a *adapter) SetCommands(ctx context.Context, commands []channel.Command) error {
	menu := []models.BotCommand{}
	for _, c := range commands {
		if !menuName.MatchString(c.Name) || len(menu) == maxMenuEntries {
			a.log.Warn("left a command out of Telegram's menu, which takes 100 names of a-z, 0-9 and _", "command", c.Name)
			continue
		}
		menu = append(menu, models.BotCommand{Command: c.Name, Description: shorten(cmp.Or(c.Description, c.Name), maxDescriptionUnits)})
	}
	ctx, cancel := context.WithTimeout(ctx, smallCallTimeout)
	defer cancel()
	if _, err := a.api.SetMyCommands(ctx, &bot.SetMyCommandsParams{Commands: menu}); err != nil && !lacksMethod(err) {
		return a.explain.request(err)
	}
	return nil
}

// lacksMethod reports a 404 to an optional method. If the whole address is wrong, the
// poll and the sends say so.
func lacksMethod(err error) bool { return hasStatus(err, http.StatusNotFound) }

func (a *adapter) Identify(ctx context.Context) (string, error) {
	me, err := a.poller.identify(ctx)
	return me.name, err
}

// InviteLink returns a link whose opening sends "/start CODE".
func (a *adapter) InviteLink(ctx context.Context, code string) (string, error) {
	name, err := a.Identify(ctx)
	if err != nil {
		return "", err
	}
	return "https://t.me/" + url.PathEscape(name) + "?start=" + url.QueryEscape(code), nil
}

func (a *adapter) Reach(ctx context.Context, at channel.Place) error {
	ctx, cancel := context.WithTimeout(ctx, smallCallTimeout)
	defer cancel()
	info, err := a.api.GetChat(ctx, &bot.GetChatParams{ChatID: at.Chat})
	if err != nil {
		return a.probeError(at, err)
	}
	if at.Direct {
		// getChat also finds people who blocked the bot or never started it. Short of a
		// post, only a chat action tells.
		return a.Typing(ctx, at, true)
	}
	member, err := a.api.GetChatMember(ctx, &bot.GetChatMemberParams{ChatID: at.Chat, UserID: a.api.ID()})
	switch {
	case err != nil:
		return a.probeError(at, err)
	case member.Left != nil, member.Banned != nil, member.Restricted != nil && !member.Restricted.IsMember:
		return failure(channel.ChatClosed, botKicked)
	case member.Restricted != nil && !member.Restricted.CanSendMessages,
		member.Member != nil && info.Permissions != nil && !info.Permissions.CanSendMessages:
		return failure(channel.ChatClosed, noRights)
	}
	return nil
}

func (a *adapter) probeError(at channel.Place, err error) error {
	if lacksMethod(err) {
		return fmt.Errorf("look up the Telegram chat: %w", errors.ErrUnsupported)
	}
	return a.explain.in(at, err)
}
