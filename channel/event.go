package channel

import "time"

// An Attachment is a file that a person sent. The sender chose its name and type.
type Attachment struct {
	// ID is all that [Downloader.Download] needs besides the name, also after a restart.
	ID   string `json:"id"`
	Name string `json:"name"`
	Type string `json:"type,omitempty"`
	Size int64  `json:"size,omitempty"`
	// Voice means that it is speech recorded in the messenger. Seconds is its length, or 0 if that is unknown.
	Voice   bool `json:"voice,omitempty"`
	Seconds int  `json:"seconds,omitempty"`
	// ByOthers means that it came with a forward or a quoted message. The core sets it.
	ByOthers bool `json:"by_others,omitempty"`
}

// An EventKind says what happened.
type EventKind string

// The kinds of event.
const (
	// Posted is a message. Where a button makes its presser post one, that is Posted too.
	Posted EventKind = "posted"
	// Pressed is a button press. Text is the action's command, and Ref the message
	// that carried the button.
	Pressed EventKind = "pressed"
	// Moved says that the chat at Place now has the id MovedTo.
	Moved EventKind = "moved"
	// Closed says that the bot can no longer post at Place, and Problem says why.
	Closed EventKind = "closed"
	// Opened says that the bot can post at Place again.
	Opened EventKind = "opened"
	// Warning tells of trouble that stops neither Run nor a send, such as one chat's
	// history being out of reach. The operators are told its Problem, once for each ID.
	Warning EventKind = "warning"
)

// An Event is something that happened on the service. Adapters report neither the
// bot's own messages, nor system messages, nor commands that name another bot. They report all else
// that a person sends, and use Unread for what they cannot read.
type Event struct {
	// ID is the same whenever this event is reported, and differs for every other on the
	// channel. It is never empty.
	ID   string
	Kind EventKind
	// Account is the sender's stable id, as the service vouches for it. It is empty
	// when the sender is anonymous or shared.
	Account string
	Place   Place
	// Text is what was said, without a leading mention of the bot. A command keeps its
	// prefix and loses the bot's name: "/status@bot" is reported as "/status". An address that is hidden
	// behind a word follows it in brackets. A location, a contact and the like are put in words.
	Text  string
	Files []Attachment
	// Unread names a content that is in neither Text nor Files, such as "a sticker". The sender is told that it was not read.
	Unread string
	// SentAt is the service's time for the event, or zero.
	SentAt time.Time
	// Ref is the posted message, or the one whose button was pressed.
	Ref Ref
	// ReplyTo is the id of the message that this one answers or quotes, if any.
	ReplyTo string
	// Quotes are the messages that this one answers or quotes.
	Quotes []Quote
	// ChatName is what people call the room, such as "#ops", if the adapter knows.
	ChatName string

	// Album is equal in the messages that a person sent in one go, such as several photos. The core joins them.
	Album string
	// Unfinished means that Text is as long as the pieces into which the sender's app cuts a long message. The core
	// waits a moment for the rest and appends it as it is, so Text ends with a line break if the app may have dropped one.
	Unfinished bool

	// Addressed means that the message is meant for the bot: it is in a direct chat,
	// mentions the bot, or replies to it.
	Addressed bool
	// Forwarded means that someone other than the sender wrote the text. ForwardedFrom is their name, if it is known.
	Forwarded     bool
	ForwardedFrom string
	// Edited means that the text changed after it was posted, perhaps by another hand. An edit is an event
	// of its own, with the message's Ref. EditedBySender means that the service vouches that the sender made it.
	Edited, EditedBySender bool

	// Token is whatever [Acknowledger.Acknowledge] needs to answer a press.
	Token string
	// MovedTo is the chat's new id, with [Moved].
	MovedTo string
	// Problem is what is wrong, with [Closed] and [Warning].
	Problem Problem
}

// A Quote is an earlier message, as someone who reads the chat sees it.
type Quote struct {
	// Ref is set only if the service vouches that the message is in the same chat.
	Ref Ref `json:"ref,omitzero"`
	// Account is its sender, as in [Event]. It is empty unless the service vouches that they wrote all of Text
	// themselves, so also for a forward, an integration's post, and a message that someone else has edited.
	Account string `json:"account,omitempty"`
	// Author is the name that the messenger shows, which anyone can choose.
	Author string `json:"author,omitempty"`
	// Text is all that can be read in it, an integration's titles and fields included.
	Text string `json:"text,omitempty"`
	// Part is the passage that the reply has picked out, if any.
	Part  string       `json:"part,omitempty"`
	Files []Attachment `json:"files,omitempty"`
}
