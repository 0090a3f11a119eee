package enginetest

import (
	"slices"
	"strings"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/channeltest"
	"countersign/channel/people"
	"countersign/engine/control"
	"countersign/store"
	"countersign/store/audit"
	"countersign/taskboard"
)

// Say posts as a person, lets everything settle, and returns what the bot posted there since.
func (w *World) Say(person string, at channel.Place, text string) string {
	return w.Hear(at, func() { w.Chat.SayAs(person, at, text) })
}

// Reply is [World.Say] for a reply to a message.
func (w *World) Reply(person string, at channel.Place, to channel.Ref, text string) string {
	return w.Hear(at, func() { w.Chat.ReplyAs(person, at, to, text) })
}

// LastPost returns the bot's newest post at the place.
func (w *World) LastPost(at channel.Place) channeltest.Post {
	w.T.Helper()
	posts := w.Chat.Posts(at)
	require.NotEmpty(w.T, posts)
	return posts[len(posts)-1]
}

// Press presses a button as a person, and returns what the bot posted in their direct chat since.
func (w *World) Press(person string, card channeltest.Post, label string) string {
	return w.Hear(DM(person), func() { w.Chat.PressAs(person, card, label) })
}

// Hear calls cause, lets everything settle, and returns what the bot posted at the place since.
func (w *World) Hear(at channel.Place, cause func()) string {
	before := len(w.Chat.Posts(at))
	cause()
	synctest.Wait()
	return Joined(w.Chat.Posts(at)[before:])
}

// Transcript returns all that the bot has posted at the place.
func (w *World) Transcript(at channel.Place) string { return Joined(w.Chat.Posts(at)) }

// Joined returns the texts of posts as one.
func Joined(posts []channeltest.Post) string {
	var texts []string
	for _, p := range posts {
		texts = append(texts, p.Text)
	}
	return strings.Join(texts, "\n---\n")
}

// WithButton returns the posts at the place that have the button.
func (w *World) WithButton(at channel.Place, label string) []channeltest.Post {
	return slices.DeleteFunc(w.Chat.Posts(at), func(p channeltest.Post) bool { return !slices.Contains(p.Buttons, label) })
}

// Card returns the one open approval card in the person's direct chat.
func (w *World) Card(person string) channeltest.Post {
	w.T.Helper()
	cards := w.WithButton(DM(person), "Approve")
	require.Len(w.T, cards, 1, w.Transcript(DM(person)))
	return cards[0]
}

// Details returns what the button Details answers on the person's one open card.
func (w *World) Details(person string) string {
	w.T.Helper()
	return w.Press(person, w.Card(person), "Details")
}

// OnlyCard returns the one post at the place that has the button.
func (w *World) OnlyCard(at channel.Place, label string) channeltest.Post {
	w.T.Helper()
	cards := w.WithButton(at, label)
	require.Len(w.T, cards, 1, w.Transcript(at))
	return cards[0]
}

// Reread returns a post as it reads now.
func (w *World) Reread(person string, post channeltest.Post) channeltest.Post {
	posts := w.Chat.Posts(DM(person))
	return posts[slices.IndexFunc(posts, func(p channeltest.Post) bool { return p.Ref == post.Ref })]
}

// ExpectNoCard asserts that Alice has nothing to approve.
func (w *World) ExpectNoCard() {
	w.T.Helper()
	assert.Empty(w.T, w.WithButton(DM(Alice), "Approve"))
}

// ExpectNoButtons asserts that no post has a button left.
func (w *World) ExpectNoButtons() {
	w.T.Helper()
	for _, at := range []channel.Place{Room, DM(Alice), DM(Bob), DM(Carol)} {
		for _, post := range w.Chat.Posts(at) {
			assert.Empty(w.T, post.Buttons, post.Text)
		}
	}
}

// ActVia acts through an interface other than chat, such as "cli", and lets everything settle.
// Without a name, the operator acts.
func (w *World) ActVia(via, name string, act func(*store.Tx, control.Actor) error) error {
	defer synctest.Wait()
	return w.DB.Write(w.T.Context(), func(tx *store.Tx) (err error) {
		by := control.Actor{Audit: audit.Person(name, via, "")}
		if name != "" {
			by.Person, err = people.Named(tx, name)
			require.NoError(w.T, err)
		}
		return act(tx, by)
	})
}

// DecideVia decides a proposal with [World.ActVia].
func (w *World) DecideVia(via, name, id string, verdict approvals.Verdict) error {
	return w.ActVia(via, name, func(tx *store.Tx, by control.Actor) error {
		_, err := w.Control.Decide(tx, by, id, verdict, "")
		return err
	})
}

// Delegate submits a task.
func (w *World) Delegate(tx *store.Tx, by control.Actor, spec taskboard.Spec) (taskboard.Task, error) {
	submitted, err := w.Control.Submit(tx, by, control.Work{Task: spec})
	return submitted.Task, err
}

// PutInReview has ops do the task t1, which then waits for its acceptance.
func (w *World) PutInReview(text string) {
	require.NoError(w.T, w.ActVia("cli", Carol, func(tx *store.Tx, by control.Actor) error {
		_, err := w.Delegate(tx, by, taskboard.Spec{Text: text, Assignees: []string{"ops"}, Acceptance: "it is shipped"})
		return err
	}))
	w.Wait(0)
	w.ExpectStatus(taskboard.InReview, "t1")
}
