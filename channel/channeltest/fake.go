// Package channeltest tests adapters, and stands in for one.
//
// [Run] is the conformance suite that every adapter passes. [Fake] is an adapter in
// memory, for testing what lies behind the interface.
package channeltest

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"slices"
	"strconv"
	"sync"
	"time"
	"unicode/utf8"

	"countersign/channel"
)

// A Fake is an adapter, with every capability but [channel.Finder], [channel.Threader], [channel.ThreadReader]
// and [channel.Prober], and its own [Remote], with all that is optional but [Faults].
//
// It is safe for concurrent use. It blocks only on channels and timers, so it works
// inside a testing/synctest bubble in which it was made. Hooks run without a lock,
// and may block or call the Fake.
type Fake struct {
	// Limits is what Traits returns. Change it before the Fake is in use.
	Limits channel.Traits

	// epoch keeps ids apart when a test replaces the Fake and keeps its database.
	epoch string

	mu      sync.Mutex
	changed chan struct{} // closed and replaced to wake Run
	serial  int
	queue   []channel.Event
	posts   []*fakePost
	// said holds every message, the bot's too, as it was first posted.
	said     []*fakeMessage
	drafts   map[channel.Place][]string
	uploads  map[string][]byte
	notes    []string
	typing   map[channel.Place]bool
	commands []channel.Command
	onSend   func(channel.Message) (bool, error)
	onEdit   func(channel.Ref) error
	runErr   error
	hung     bool
}

type fakePost struct {
	Post
	key string
	at  channel.Place
	// commands has every label that the post ever had, as a screen may be out of date.
	commands map[string]string
}

func (p *fakePost) show(m channel.Message) {
	p.Text, p.Buttons = m.Text.String(), nil
	for _, a := range m.Actions {
		p.Buttons = append(p.Buttons, a.Label)
		p.commands[a.Label] = a.Command
	}
}

// NewFake returns a Fake with the prefix "/" that takes 4096 characters in a message.
func NewFake() *Fake {
	return &Fake{
		Limits: channel.Traits{
			Prefix: "/",
			Fits:   func(t channel.Text) bool { return utf8.RuneCountInString(t.String()) <= 4096 },
		},
		epoch:   rand.Text()[:8],
		changed: make(chan struct{}),
		uploads: map[string][]byte{},
		typing:  map[channel.Place]bool{},
		drafts:  map[channel.Place][]string{},
	}
}

// Traits returns f.Limits.
func (f *Fake) Traits() channel.Traits { return f.Limits }

// Run passes on the queued events, one in each batch. It calls Alive at its start, at
// the end of a hang, and every half Silence.
func (f *Fake) Run(ctx context.Context, in channel.Inbox) error {
	var tick <-chan time.Time
	if f.Limits.Silence > 0 {
		ticker := time.NewTicker(max(f.Limits.Silence/2, 1))
		defer ticker.Stop()
		tick = ticker.C
	}
	for aliveDue := true; ctx.Err() == nil; {
		f.mu.Lock()
		err, hung, changed := f.runErr, f.hung, f.changed
		next := slices.Clone(f.queue[:min(1, len(f.queue))])
		f.mu.Unlock()

		switch {
		case err != nil:
			return err
		case hung:
			aliveDue = true
		case aliveDue:
			in.Alive()
			aliveDue = false
			continue
		case len(next) > 0:
			if err := in.Accept(ctx, channel.Batch{Events: next}); err != nil {
				return err
			}
			f.update(func() { f.queue = f.queue[1:] })
			continue
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-tick:
			aliveDue = true
		}
	}
	return ctx.Err()
}

// Send posts m, unless it breaks a limit or [Fake.OnSend] decides otherwise.
func (f *Fake) Send(ctx context.Context, m channel.Message) (channel.Ref, error) {
	return f.send(ctx, m, nil, false)
}

// SendFile posts the file. [Fake.OnSend] sees it as a message whose text is its name.
func (f *Fake) SendFile(ctx context.Context, to channel.Place, file channel.File) (channel.Ref, error) {
	file.Data = slices.Clone(file.Data)
	return f.send(ctx, channel.Message{To: to, Text: channel.Plain(file.Name)}, &file, false)
}

func (f *Fake) send(ctx context.Context, m channel.Message, file *channel.File, oncePerKey bool) (channel.Ref, error) {
	if err := f.check(ctx, m); err != nil {
		return channel.Ref{}, err
	}
	f.mu.Lock()
	decide := f.onSend
	f.mu.Unlock()
	posted, err := true, error(nil)
	if decide != nil {
		posted, err = decide(m)
	}
	if !posted {
		return channel.Ref{}, err
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	var post *fakePost
	if oncePerKey {
		post = f.postByKey(m.Key)
	}
	if post == nil {
		post = &fakePost{key: m.Key, at: m.To, commands: map[string]string{}}
		post.Ref, post.File = channel.Ref{Chat: m.To.Chat, ID: f.nextID()}, file
		if file == nil {
			post.show(m)
		}
		f.posts = append(f.posts, post)
		quote := channel.Quote{Ref: post.Ref, Account: fakeBot, Author: fakeBot, Text: m.Text.String()}
		if file != nil && file.Inline { // a reply to a photo offers it for download
			f.uploads[post.Ref.ID] = file.Data
			quote.Files = []channel.Attachment{{ID: post.Ref.ID, Name: file.Name, Size: int64(len(file.Data))}}
		}
		f.said = append(f.said, &fakeMessage{at: m.To, Quote: quote})
	}
	if err != nil {
		return channel.Ref{}, err
	}
	return post.Ref, nil
}

// check refuses what a real service would.
func (f *Fake) check(ctx context.Context, m channel.Message) error {
	switch {
	case ctx.Err() != nil:
		return fakeError(channel.NotSent, "fake-canceled", "The request was canceled.")
	case f.Limits.Fits != nil && !f.Limits.Fits(m.Text):
		return fakeError(channel.Refused, "fake-too-long", "The message is too long.")
	case slices.ContainsFunc(m.Actions, func(a channel.Action) bool { return len(a.Command) > channel.MaxCommandBytes }):
		return fakeError(channel.Refused, "fake-bad-button", "A button's command is too long.")
	}
	return nil
}

// Edit rewrites a post, unless m breaks a limit or [Fake.OnEdit] returns an error.
func (f *Fake) Edit(ctx context.Context, ref channel.Ref, m channel.Message) error {
	if err := f.checkEdit(ctx, ref, m); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	post := f.postByRef(ref)
	if post == nil {
		return fakeError(channel.Refused, "fake-no-message", "There is no such message to edit.")
	}
	post.show(m)
	return nil
}

func (f *Fake) checkEdit(ctx context.Context, ref channel.Ref, m channel.Message) error {
	f.mu.Lock()
	decide := f.onEdit
	f.mu.Unlock()
	if err := f.check(ctx, m); err != nil || decide == nil {
		return err
	}
	return decide(ref)
}

// Acknowledge records the note for [Fake.Notes].
func (f *Fake) Acknowledge(_ context.Context, _ channel.Event, note string) error {
	f.update(func() { f.notes = append(f.notes, note) })
	return nil
}

// Typing records the state for [Fake.IsTyping].
func (f *Fake) Typing(_ context.Context, at channel.Place, on bool) error {
	f.update(func() { f.typing[at] = on })
	return nil
}

// SetCommands records the menu for [Fake.Commands].
func (f *Fake) SetCommands(_ context.Context, commands []channel.Command) error {
	f.update(func() { f.commands = slices.Clone(commands) })
	return nil
}

// Download opens a file that was given to [Fake.Upload].
func (f *Fake) Download(_ context.Context, a channel.Attachment) (io.ReadCloser, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	data, ok := f.uploads[a.ID]
	if !ok {
		return nil, fakeError(channel.Refused, "fake-no-file", "There is no such file.")
	}
	return io.NopCloser(bytes.NewReader(data)), nil
}

// WithFinder returns the same Fake as an adapter that is also a [channel.Finder].
// Through it, a repeated [channel.Message.Key] makes no second post.
func (f *Fake) WithFinder() channel.Adapter { return finder{f} }

type finder struct{ *Fake }

func (f finder) Send(ctx context.Context, m channel.Message) (channel.Ref, error) {
	return f.send(ctx, m, nil, true)
}

func (f finder) Find(_ context.Context, m channel.Message) (channel.Ref, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if post := f.postByKey(m.Key); post != nil {
		return post.Ref, nil
	}
	return channel.Ref{}, nil
}

// WithThreads is [Fake.WithFinder] for an adapter that is also a [channel.Threader] and a [channel.ThreadReader].
func (f *Fake) WithThreads() channel.Adapter { return threader{finder{f}} }

type threader struct{ finder }

func (f threader) CanThread(_ context.Context, at channel.Place, root channel.Ref) (bool, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return root.Chat == at.Chat && f.postByRef(root) != nil, nil
}

// update makes a change under the lock, and wakes Run.
func (f *Fake) update(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
	close(f.changed)
	f.changed = make(chan struct{})
}

// The caller of the next three holds the lock.

func (f *Fake) nextID() string {
	f.serial++
	return f.epoch + "-" + strconv.Itoa(f.serial)
}

func (f *Fake) postByKey(key string) *fakePost {
	return first(f.posts, func(p *fakePost) bool { return key != "" && p.key == key })
}

func (f *Fake) postByRef(ref channel.Ref) *fakePost {
	return first(f.posts, func(p *fakePost) bool { return p.Ref == ref })
}

func first(posts []*fakePost, match func(*fakePost) bool) *fakePost {
	if i := slices.IndexFunc(posts, match); i >= 0 {
		return posts[i]
	}
	return nil
}

func fakeError(failure channel.Failure, code, cause string) error {
	return &channel.Error{Failure: failure, Problem: channel.Problem{Code: code, Cause: cause, Remedy: "Check the test."}}
}
