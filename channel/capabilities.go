package channel

import (
	"context"
	"io"
)

// An Editor can rewrite a posted message. Without one, and after a [Refused] edit,
// the new text is sent as a message of its own.
type Editor interface {
	// Edit replaces the text and the actions with those of m. It must be safe to
	// repeat. Where the service cannot remove buttons, replacing the text is success.
	Edit(ctx context.Context, ref Ref, m Message) error
}

// A Finder can tell whether a send of unknown outcome was posted. Without one, the
// message is sent again and marked as a possible repeat.
type Finder interface {
	// Find looks for the message that Send would have made of m, by m.Key. It returns
	// the zero Ref if there certainly is none, and an error if it cannot tell.
	Find(ctx context.Context, m Message) (Ref, error)
}

// A Threader can make any message in a room the root of a thread, whose [Place.Thread] is
// that message's id. Without one, each message about a task is posted in the room.
type Threader interface {
	// CanThread reports whether people at the place would see a reply to root. They would
	// not if root has been deleted, or is in another chat.
	CanThread(ctx context.Context, at Place, root Ref) (bool, error)
}

// A ThreadReader can read what has been said in a thread. Without one, an agent sees only what a message
// replies to, and the work that the thread is about.
type ThreadReader interface {
	// ReadThread returns the root of the thread at the place, and then its newest replies, oldest
	// first and limit at most. The bot's own messages are among them, and system messages are not.
	ReadThread(ctx context.Context, at Place, limit int) ([]Quote, error)
}

// A Deleter can take back a message of the bot's. Without one, and after a [Refused] request, a status message
// is edited to say that it is over.
type Deleter interface {
	// Delete removes the message. If that is gone already, it succeeds.
	Delete(ctx context.Context, ref Ref) error
}

// A Reactor can show that a message has arrived, without posting anything. Without one, a [Typist] stands in.
type Reactor interface {
	// React puts 👀 or the like on a person's message. It must be safe to repeat.
	React(ctx context.Context, ref Ref) error
}

// A Drafter can show an answer in a direct chat while it is being written. Without one, the answer comes whole.
type Drafter interface {
	// Draft shows m's text, which fits one message, in place of an earlier draft with the same key.
	// A draft is no post: it vanishes by itself, and the answer is sent all the same.
	Draft(ctx context.Context, m Message) error
}

// An Acknowledger can answer a button press on the spot. The answer is a courtesy:
// whatever the person must know also comes as a message.
type Acknowledger interface {
	// Acknowledge shows a short note, which it may shorten, to whoever pressed.
	Acknowledge(ctx context.Context, press Event, note string) error
}

// A Typist can show that an answer is on its way. Without one, nothing is shown.
type Typist interface {
	// Typing is called with true every few seconds during a run, then once with false.
	Typing(ctx context.Context, at Place, on bool) error
}

// A FileSender can post files. Without one, long text comes in as many parts as it
// takes, and a note stands in for an attached file.
type FileSender interface {
	// SendFile makes one attempt to post f, and reports errors as Send does.
	SendFile(ctx context.Context, to Place, f File) (Ref, error)
}

// A Downloader can fetch the files that people send. Without one, the agent is told
// that a file could not be fetched.
type Downloader interface {
	// Download opens the file's content. The caller limits how much it reads.
	Download(ctx context.Context, a Attachment) (io.ReadCloser, error)
}

// A Menu can offer the commands in the messenger's own interface. Without one, people
// have the help command.
type Menu interface {
	// SetCommands replaces the menu. It may leave out what the service cannot show.
	SetCommands(ctx context.Context, commands []Command) error
}

// A Command is one entry of a [Menu].
type Command struct {
	Name        string // without a prefix
	Description string
}

// An Inviter can make a link that sends the bot a pairing code when it is opened.
// Without one, the person types the code.
type Inviter interface {
	// InviteLink takes a code of letters and digits.
	InviteLink(ctx context.Context, code string) (string, error)
}

// A Prober can look for trouble without posting anything, and without disturbing a
// Run in this or another process. Without one, trouble shows at the first send.
type Prober interface {
	// Identify checks the credentials and returns the bot's user name.
	Identify(ctx context.Context) (string, error)
	// Reach returns a [ChatClosed] error if the bot certainly cannot post at the place.
	// Any other error means that it could not tell.
	Reach(ctx context.Context, at Place) error
}
