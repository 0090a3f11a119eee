package channel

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
	// Status marks a status message. It is edited often, and keeps its actions until its last edit removes them.
	Status bool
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
	// Inline asks that a JPEG or PNG file be shown as a picture in the chat, even if the service then
	// compresses it. An adapter that cannot do so posts it like any file.
	Inline bool `json:"-"`
}
