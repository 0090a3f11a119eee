package channeltest

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"countersign/channel"
)

// Account is the person behind Say, Press and Upload.
func (*Fake) Account() string { return "1001" }

// Room returns a shared room. Any other place can be used too.
func (*Fake) Room() channel.Place { return channel.Place{Chat: "room"} }

// Thread returns a thread of [Fake.Room].
func (*Fake) Thread() channel.Place { return channel.Place{Chat: "room", Thread: "7"} }

// Mention addresses the bot in a room.
func (*Fake) Mention() string { return "@bot " }

// Emit queues e until Run has had it accepted. It fills in an empty ID, and takes an
// empty Kind as [channel.Posted].
func (f *Fake) Emit(e channel.Event) { f.update(func() { f.enqueue(e) }) }

func (f *Fake) enqueue(e channel.Event) {
	if e.ID == "" {
		e.ID = f.nextID()
	}
	if e.Kind == "" {
		e.Kind = channel.Posted
	}
	f.queue = append(f.queue, e)
}

// Say posts text as [Fake.Account].
func (f *Fake) Say(at channel.Place, text string) { f.SayAs(f.Account(), at, text) }

// SayAs posts text as anyone. It is addressed to the bot in a direct chat, or if it
// starts with [Fake.Mention].
func (f *Fake) SayAs(account string, at channel.Place, text string) {
	f.update(func() { f.enqueue(f.posted(account, at, text)) })
}

// Upload posts a file as [Fake.Account].
func (f *Fake) Upload(at channel.Place, caption string, file channel.File) {
	f.update(func() {
		e, id := f.posted(f.Account(), at, caption), f.nextID()
		f.uploads[id] = slices.Clone(file.Data)
		e.Files = []channel.Attachment{{ID: id, Name: file.Name, Size: int64(len(file.Data))}}
		f.said[len(f.said)-1].Files = e.Files
		f.enqueue(e)
	})
}

func (f *Fake) posted(account string, at channel.Place, text string) channel.Event {
	text, mentioned := strings.CutPrefix(text, f.Mention())
	ref := channel.Ref{Chat: at.Chat, ID: f.nextID()}
	f.said = append(f.said, &fakeMessage{at: at, Quote: channel.Quote{Ref: ref, Account: account, Author: account, Text: text}, addressed: at.Direct || mentioned})
	return channel.Event{Account: account, Place: at, Text: text, SentAt: time.Now(), Ref: ref, Addressed: at.Direct || mentioned}
}

// Press presses a button as [Fake.Account].
func (f *Fake) Press(on Post, label string) { f.PressAs(f.Account(), on, label) }

// PressAs presses a button as anyone, also one that an edit has since removed. It
// panics if the post never had that button.
func (f *Fake) PressAs(account string, on Post, label string) {
	f.update(func() {
		post := f.postByRef(on.Ref)
		if post == nil {
			panic(fmt.Sprintf("channeltest: this Fake has no post %v", on.Ref))
		}
		command, ok := post.commands[label]
		if !ok {
			panic(fmt.Sprintf("channeltest: no button %q on the post %q", label, post.Text))
		}
		f.enqueue(channel.Event{
			Kind: channel.Pressed, Account: account, Place: post.at, Text: command, SentAt: time.Now(),
			Ref: post.Ref, Addressed: true, Token: f.nextID(),
		})
	})
}

// Posts returns what the bot has posted at exactly that place, oldest first.
func (f *Fake) Posts(at channel.Place) []Post {
	f.mu.Lock()
	defer f.mu.Unlock()
	var posts []Post
	for _, p := range f.posts {
		if p.at == at {
			post := p.Post
			post.Buttons = slices.Clone(post.Buttons)
			posts = append(posts, post)
		}
	}
	return posts
}

// DeletePost removes a post.
func (f *Fake) DeletePost(gone Post) {
	f.update(func() {
		f.posts = slices.DeleteFunc(f.posts, func(p *fakePost) bool { return p.Ref == gone.Ref })
		f.said = slices.DeleteFunc(f.said, func(m *fakeMessage) bool { return m.Ref == gone.Ref })
	})
}

// Notes returns the acknowledgements of presses, oldest first.
func (f *Fake) Notes() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.notes)
}

// IsTyping reports whether the bot is shown as typing at the place.
func (f *Fake) IsTyping(at channel.Place) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.typing[at]
}

// Commands returns the menu that was set last.
func (f *Fake) Commands() []channel.Command {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.commands)
}

// OnSend lets decide say, for each send within the limits, whether it is posted and
// what error it returns. The Ref is zero unless it is posted without an error. Nil
// restores the default, which posts.
func (f *Fake) OnSend(decide func(m channel.Message) (post bool, err error)) {
	f.update(func() { f.onSend = decide })
}

// OnEdit lets decide fail an edit or a deletion, which then changes nothing. Nil restores the default.
func (f *Fake) OnEdit(decide func(channel.Ref) error) { f.update(func() { f.onEdit = decide }) }

// FailRun makes the current and every later Run return err, until it is called with nil.
func (f *Fake) FailRun(err error) { f.update(func() { f.runErr = err }) }

// Hang makes Run neither deliver events nor call Alive, or ends that.
func (f *Fake) Hang(hung bool) { f.update(func() { f.hung = hung }) }
