// Package terminal lets one person chat with Countersign on standard input and output.
//
// Whoever can type there is that person. Every line of a message is printed behind a
// margin, with control characters spelled out, so its text can neither drive the
// terminal nor pose as buttons. A button is pressed by typing its number, and no
// number is given to two buttons in one process.
package terminal

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"

	"countersign/channel"
)

// Kind is the channel kind "terminal".
var Kind = channel.Kind{
	Name:     "terminal",
	Settings: func() channel.Settings { return &settings{Account: defaultAccount} },
	Setup:    &channel.Setup{Intro: "Whoever is at the terminal that runs the service can chat and approve.", Account: defaultAccount},
}

const defaultAccount = "console"

type settings struct {
	// Account is the id under which the person is listed in [people].
	Account string `toml:"account"`
}

func (s *settings) Check() error {
	if strings.TrimSpace(s.Account) == "" {
		return &channel.SettingError{Key: "account", Reason: `must not be empty; remove it to use "console"`}
	}
	return nil
}

func (s *settings) Open(env channel.Env) (channel.Adapter, error) {
	if env.Stdin == nil || env.Stdout == nil {
		return nil, errors.New("the terminal channel needs standard input and output")
	}
	return &adapter{
		session: sessionFor(env.Stdin),
		name:    env.Name,
		chat:    channel.Place{Chat: s.Account, Direct: true},
		epoch:   rand.Text()[:16] + "-",
		screen:  newScreen(env.Stdout),
	}, nil
}

// A session is what outlives an adapter when the channel is opened anew: the reader of the
// input, which cannot be stopped, and the numbers that are on the screen.
type session struct {
	keyboard *keyboard
	history  history
}

var sessions sync.Map // *os.File to *session

func sessionFor(input io.Reader) *session {
	fresh := &session{keyboard: newKeyboard(input)}
	file, ok := input.(*os.File)
	if !ok {
		return fresh
	}
	shared, _ := sessions.LoadOrStore(file, fresh)
	return shared.(*session)
}

type adapter struct {
	*session
	name string
	chat channel.Place
	// epoch starts every id, and keeps it apart from those of other processes.
	epoch  string
	screen *screen

	// Only Run uses these.
	events int
	unsent *channel.Event
}

func (*adapter) Traits() channel.Traits { return channel.Traits{Prefix: "/"} }

func (a *adapter) Run(ctx context.Context, in channel.Inbox) error {
	if err := a.keyboard.failure(); err != nil {
		return err
	}
	in.Alive()
	for {
		if a.unsent != nil {
			if err := in.Accept(ctx, channel.Batch{Events: []channel.Event{*a.unsent}}); err != nil {
				return err
			}
			a.unsent = nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case line, ok := <-a.keyboard.lines():
			switch {
			case !ok:
				return a.keyboard.failure()
			case line.tooLong:
				note := fmt.Sprintf("That line is over %d KiB and was not sent. Please shorten it.", maxLineBytes>>10)
				if err := a.note(ctx, note); err != nil {
					return err
				}
			default:
				a.unsent = a.event(line)
			}
		}
	}
}

func (a *adapter) event(l line) *channel.Event {
	a.events++
	id := a.epoch + "in-" + strconv.Itoa(a.events)
	e := &channel.Event{
		ID: id, Kind: channel.Posted, Account: a.chat.Chat, Place: a.chat, Text: l.text,
		SentAt: l.at, Ref: a.ref(id), Addressed: true,
	}
	if id, command, ok := a.history.button(l.text, l.at); ok {
		e.Kind, e.Text, e.Ref = channel.Pressed, command, a.ref(id)
	}
	return e
}

func (a *adapter) Send(ctx context.Context, m channel.Message) (channel.Ref, error) {
	if m.To != a.chat {
		return channel.Ref{}, a.noSuchChat()
	}
	if m.Status {
		return a.ref(a.epoch + m.Key), a.showStatus(ctx, m)
	}
	var id string
	err := a.screen.print(ctx, func(l layout) string {
		number := strconv.Itoa(a.history.nextMessage())
		id = a.epoch + number
		return l.message("message "+number, m.Text, a.history.show(id, m))
	})
	if err != nil {
		a.history.forget(id) // nobody may press what was not seen
		return channel.Ref{}, err
	}
	return a.ref(id), nil
}

// Edit prints the new text as an update, since what has scrolled by cannot be changed.
func (a *adapter) Edit(ctx context.Context, ref channel.Ref, m channel.Message) error {
	if ref.Chat != a.chat.Chat {
		return a.noSuchChat()
	}
	if m.Status {
		return a.showStatus(ctx, m)
	}
	title := "update to an earlier message"
	if number, ours := strings.CutPrefix(ref.ID, a.epoch); ours {
		title = "update to message " + number
	}
	err := a.screen.print(ctx, func(l layout) string {
		if a.history.shows(ref.ID, m) {
			return ""
		}
		return l.message(title, m.Text, a.history.show(ref.ID, m))
	})
	if err != nil {
		a.history.forget(ref.ID) // so that the next attempt prints
	}
	return err
}

// showStatus prints a note. A button would take a new number at each step, and the end is plain from the answer.
func (a *adapter) showStatus(ctx context.Context, m channel.Message) error {
	if len(m.Actions) == 0 {
		return nil
	}
	return a.note(ctx, strings.Join(strings.Fields(m.Text.String()), " ")+" (/"+m.Actions[0].Command+")")
}

func (a *adapter) Acknowledge(ctx context.Context, _ channel.Event, note string) error {
	return a.note(ctx, note)
}

func (a *adapter) note(ctx context.Context, note string) error {
	return a.screen.print(ctx, func(l layout) string { return l.note(note) })
}

func (a *adapter) ref(id string) channel.Ref { return channel.Ref{Chat: a.chat.Chat, ID: id} }

func (a *adapter) noSuchChat() error {
	return &channel.Error{Failure: channel.ChatClosed, Problem: channel.Problem{
		Code:   "terminal-no-such-chat",
		Cause:  fmt.Sprintf("The terminal has only the direct chat with the account %q.", a.chat.Chat),
		Remedy: fmt.Sprintf("Set %s = %q for the person at the terminal, and reach others on another channel.", a.name, a.chat.Chat),
	}}
}
