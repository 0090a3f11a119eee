package channeltest

import (
	"sync"
	"testing"

	"countersign/channel"
)

// Run checks an adapter against the contract of package channel.
//
// It calls start once for each case, concurrently, and expects a new adapter and a
// new service each time. A case that needs a capability which the adapter or the
// Remote lacks is skipped.
func Run(t *testing.T, start func(t *testing.T) (channel.Adapter, Remote)) {
	cases := map[string]func(*harness){
		"ReceivesInOrder":          receivesInOrder,
		"OffersARefusedEventAgain": offersARefusedEventAgain,
		"ResumesAfterAStop":        resumesAfterAStop,
		"RoomsAndThreads":          roomsAndThreads,
		"OpensThreads":             opensThreads,
		"NoticesADeletedRoot":      noticesADeletedRoot,
		"ReadsThreads":             readsThreads,
		"ReportsQuotes":            reportsQuotes,
		"ReportsForwards":          reportsForwards,
		"ReportsEdits":             reportsEdits,
		"ReportsUnknownKinds":      reportsUnknownKinds,
		"Deletes":                  deletes,
		"Reacts":                   reacts,
		"Drafts":                   drafts,
		"IgnoresItsOwnMessages":    ignoresItsOwnMessages,
		"ReportsAlive":             reportsAlive,
		"StopsOnCancel":            stopsOnCancel,
		"Sends":                    sends,
		"SendsConcurrently":        sendsConcurrently,
		"TextStaysText":            textStaysText,
		"UnknownFormatting":        unknownFormatting,
		"OversizedCode":            func(h *harness) { oversized(h, channel.CodeBlock) },
		"OversizedParagraph":       func(h *harness) { oversized(h, channel.ParagraphBlock) },
		"Buttons":                  buttons,
		"Edits":                    edits,
		"SendsFiles":               sendsFiles,
		"ReceivesFiles":            receivesFiles,
		"Finds":                    finds,
		"RateLimit":                func(h *harness) { fault(h, RateLimit, channel.NotSent) },
		"Unavailable":              func(h *harness) { fault(h, Unavailable, channel.ServerError) },
		"CutAfterPost":             func(h *harness) { fault(h, CutAfterPost, channel.Cut) },
		"CutBeforePost":            func(h *harness) { fault(h, CutBeforePost, channel.Cut) },
		"Down":                     down,
		"Revoked":                  revoked,
	}
	// The cases mostly wait for flood limits, and t.Parallel would run one per core.
	var running sync.WaitGroup
	for name, check := range cases {
		running.Go(func() {
			t.Run(name, func(t *testing.T) {
				adapter, remote := start(t)
				check(newHarness(t, adapter, remote))
			})
		})
	}
	running.Wait()
}

// A Remote plays the chat service, and one person on it, for the adapter under test.
// Its methods fail the test themselves when they cannot do as asked.
//
// [Rooms], [Uploads], [Deletions], [Replies], [Edits], [UnknownKinds], [Reactions], [Drafts] and [Faults] are optional.
// None of these interfaces gains a method in a later release, and Faults is given no other faults than those listed here.
type Remote interface {
	// Account is the person's account id. The bot can write to them directly.
	Account() string
	// Say posts text as the person, at a place where they and the bot both are.
	Say(at channel.Place, text string)
	// Press presses the button with that label, as the person.
	Press(on Post, label string)
	// Posts returns what the bot has posted at the place, oldest first, as it reads now.
	Posts(at channel.Place) []Post
}

// A Post is a message from the bot as a person sees it.
type Post struct {
	Ref channel.Ref
	// Text is what the person reads, without markup.
	Text    string
	Buttons []string // labels
	File    *channel.File
	// Pings and Previews report whether posting it notified anyone by a mention, and
	// whether it made the service fetch a link.
	Pings, Previews bool
}

// Rooms is a [Remote] whose service has shared rooms.
type Rooms interface {
	// Room returns a room that the person and the bot are in.
	Room() channel.Place
	// Thread returns a thread or topic of that room.
	Thread() channel.Place
	// Mention is what a person puts before text to address the bot there.
	Mention() string
}

// Uploads is a [Remote] on which the person can send files.
type Uploads interface {
	Upload(at channel.Place, caption string, f channel.File)
}

// Deletions is a [Remote] on which a moderator can delete what the bot has posted.
type Deletions interface {
	DeletePost(p Post)
}

// Replies is a [Remote] on which the person can point at what others wrote.
type Replies interface {
	// SayAsStranger posts text in a room as someone other than the person.
	SayAsStranger(at channel.Place, text string) channel.Ref
	// Reply posts text as the person, as a reply to the message or with a quote of it.
	Reply(at channel.Place, to channel.Ref, text string)
	// Forward has the person pass on a text that someone else wrote in another chat.
	Forward(at channel.Place, text string)
}

// Edits is a [Remote] on which the person can change what they have said.
type Edits interface {
	// EditLast replaces the text of the person's latest message at the place.
	EditLast(at channel.Place, text string)
}

// UnknownKinds is a [Remote] whose service may gain kinds of message.
type UnknownKinds interface {
	// SendUnknown has the person send a message without text, of a kind that does not exist yet.
	SendUnknown(at channel.Place)
}

// Reactions is a [Remote] that shows the bot's reactions.
type Reactions interface {
	// ReactedTo returns the texts of the messages at the place that have one, oldest first.
	ReactedTo(at channel.Place) []string
}

// Drafts is a [Remote] that shows the bot's drafts.
type Drafts interface {
	// Drafted returns each text that a draft at the place has had, oldest first.
	Drafted(at channel.Place) []string
}

// Faults is a [Remote] that is reached over a network, and can misbehave.
type Faults interface {
	// Credential is the secret that the adapter was given. No error may contain it.
	Credential() string
	// FailNextSend makes the bot's next attempt to post a message end in the fault.
	FailNextSend(f Fault)
	// SetDown cuts every connection and refuses new ones, or ends that. People can
	// post meanwhile.
	SetDown(down bool)
	// SetRevoked makes the service refuse the credential, or ends that.
	SetRevoked(revoked bool)
}

// A Fault is one way for a send to go wrong.
type Fault string

// The faults of [Faults.FailNextSend].
const (
	// RateLimit refuses the send and asks for a wait of about a second.
	RateLimit Fault = "rate-limit"
	// Unavailable answers 503 and posts nothing.
	Unavailable Fault = "unavailable"
	// CutAfterPost posts the message and closes the connection without an answer.
	CutAfterPost Fault = "cut-after-post"
	// CutBeforePost reads the request, posts nothing and closes the connection.
	CutBeforePost Fault = "cut-before-post"
)
