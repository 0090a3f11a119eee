package channel

import "time"

// A Place is where a message is posted.
type Place struct {
	// Chat is a room's id, or a name such as "#ops" where the service has names. For a
	// direct chat it is the other side's account id, which the adapter translates.
	Chat string `json:"chat"`
	// Direct means that one person and the bot are alone in the chat.
	Direct bool `json:"direct,omitempty"`
	// Thread is a thread or topic inside the chat, or empty.
	Thread string `json:"thread,omitempty"`
}

// A Ref names a posted message in the service's own terms.
type Ref struct {
	Chat string `json:"chat"`
	ID   string `json:"id"`
}

// A Message is something to post. Nothing in its text may ping a person or a room,
// cause a link preview, or be read as markup that its blocks and spans do not ask for.
type Message struct {
	// Key is up to 40 random letters and digits, the same in every attempt. An adapter
	// gives it to a service that lets clients choose message ids.
	Key     string
	To      Place
	Text    Text
	Actions []Action
	// Silent asks for no sound, where the service has such a thing.
	Silent bool
}

// An Action is a button.
type Action struct {
	Label string `json:"label"`
	// Command is what pressing the button says: a command without its prefix, in at
	// most [MaxCommandBytes].
	Command string `json:"command"`
	Tone    Tone   `json:"tone,omitempty"`
}

// MaxCommandBytes is the longest [Action.Command].
const MaxCommandBytes = 64

// A Tone is a hint for a button's colour.
type Tone string

// The tones besides the neutral, empty one.
const (
	Positive Tone = "positive"
	Negative Tone = "negative"
)

// A File is something to post as an attachment.
type File struct {
	Name string `json:"name"`
	Data []byte `json:"data"`
	// Silent is as in [Message].
	Silent bool `json:"-"`
}

// An Attachment is a file that a person sent. The sender chose its name and type.
type Attachment struct {
	// ID is all that [Downloader.Download] needs besides the name, also after a restart.
	ID   string `json:"id"`
	Name string `json:"name"`
	Type string `json:"type,omitempty"`
	Size int64  `json:"size,omitempty"`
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
// bot's own messages, nor system messages, nor commands that name another bot.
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
	// prefix and loses the bot's name: "/status@bot" is reported as "/status".
	Text  string
	Files []Attachment
	// SentAt is the service's time for the event, or zero.
	SentAt time.Time
	// Ref is the posted message, or the one whose button was pressed.
	Ref Ref
	// ReplyTo is the id of the message that this one answers or quotes, if any.
	ReplyTo string

	// Addressed means that the message is meant for the bot: it is in a direct chat,
	// mentions the bot, or replies to it.
	Addressed bool
	// Forwarded means that someone other than the sender wrote the text.
	Forwarded bool
	// Edited means that the text changed after it was posted, perhaps by another hand.
	Edited bool

	// Token is whatever [Acknowledger.Acknowledge] needs to answer a press.
	Token string
	// MovedTo is the chat's new id, with [Moved].
	MovedTo string
	// Problem is what is wrong, with [Closed] and [Warning].
	Problem Problem
}
