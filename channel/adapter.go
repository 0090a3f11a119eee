// Package channel says what a messenger adapter is.
//
// An adapter translates between one chat service and the types in this package. It
// holds no policy and nothing that must survive a restart: who may do what, retries,
// ordering, deduplication and health are written once, outside it.
//
// A [Kind] puts an adapter into a program, and [Adapter] is all that it must implement.
// [Editor], [Deleter], [Finder], [Threader], [ThreadReader], [Acknowledger], [Typist], [Reactor],
// [Drafter], [FileSender], [Downloader], [Menu], [Inviter] and [Prober] are optional, and each names
// what happens without it. Package channeltest checks an adapter against this contract.
//
// # Later releases
//
// No interface here gains a method: a new capability is a new optional interface. A struct
// may gain a field whose zero value changes nothing, so name the fields in literals. A set
// of constants may grow, so an adapter sets a [BlockKind] that it does not know as a
// paragraph, and ignores such a [Style] or [Tone].
package channel

import (
	"context"
	"io"
	"log/slog"
	"time"
)

// An Adapter connects Countersign to one chat service.
//
// Its methods, the optional ones too, may be called concurrently, whether or not Run is
// running, and must return once their context ends. An adapter is never closed: what
// needs closing belongs to one call of Run.
type Adapter interface {
	// Traits describes the service. It makes no network call, and its answer never changes.
	Traits() Traits

	// Run passes events to in until ctx ends or the connection fails. It confirms an
	// event to the service only after in has accepted it, so events may repeat.
	//
	// Run does not reconnect: it returns an error, ideally an [*Error] that names the
	// cause, and is called again after a pause. Calls never overlap. Returning nil
	// while ctx lives means that no event will ever come again.
	Run(ctx context.Context, in Inbox) error

	// Send makes one attempt to post m, whose text fits one message. An [*Error] says
	// what became of the attempt; any other error counts as [Cut].
	Send(ctx context.Context, m Message) (Ref, error)
}

// An Inbox is where an adapter puts what it receives. It is safe for concurrent use.
type Inbox interface {
	// Accept stores the events and cursors in one transaction. Events whose ID has been
	// seen are dropped. After an error nothing was stored, and Run should return it.
	Accept(ctx context.Context, b Batch) error
	// Cursors returns every cursor that this channel has stored.
	Cursors(ctx context.Context) (map[string]string, error)
	// Alive reports proof that events can arrive, such as a finished poll or an
	// answered ping. An open connection is no such proof.
	Alive()
}

// A Batch is events, oldest first, and the position after them.
type Batch struct {
	Events []Event
	// Cursors are stored under their keys. An empty value removes the key.
	Cursors map[string]string
	// More says that further events are likely to be waiting, and that another batch follows
	// at once, if only an empty one. Agents wait for that, a second at most and unless
	// other work wakes them, so that they take a chat's messages together. It is optional.
	More bool
}

// Traits are the fixed facts about a service that the core needs.
type Traits struct {
	// Prefix is what people put before a command, "/" or "!".
	Prefix string
	// Fits reports whether the text can be sent as one message, with room for any
	// actions that are shown as text. Splitting asks it often, and relies on a part of
	// what fits fitting too. Nil means no limit.
	Fits func(Text) bool
	// Silence is the longest healthy gap between two calls of [Inbox.Alive]. After it,
	// Run is canceled and started again. Zero means no limit.
	Silence time.Duration
	// Pace is the service's flood limits, which the core keeps to.
	Pace Pace
}

// Pace lists limits on sends and edits. Every listed rate holds at once.
type Pace struct {
	Direct  []Rate // per direct chat
	Room    []Rate // per room
	Overall []Rate // per channel
}

// A Rate allows Count requests in any span of length Per.
type Rate struct {
	Count int
	Per   time.Duration
}

// A Kind makes an adapter available to the configuration file.
type Kind struct {
	// Name is the value of `kind` in a [channels.NAME] table.
	Name string
	// Settings returns a pointer to a new struct that holds the defaults. The table is
	// decoded into it by its `toml` tags, and unknown keys are refused.
	Settings func() Settings
	// CheckAccount refuses text that cannot be an account id, and says how to find the
	// id. Nil accepts any.
	CheckAccount func(id string) error
	// Setup is what `countersign init` asks. With nil, it adds the kind only from flags.
	Setup *Setup
}

// A Setup guides a person through a new [channels.NAME] table.
type Setup struct {
	// Intro says where the answers come from.
	Intro     string
	Questions []Question
	// Account is set if the channel has just this one account, which needs no pairing.
	Account string
}

// A Question asks for one setting that is a string, an integer or a bool. Its default is
// the one from [Kind.Settings], and a [Secret] is typed hidden and kept out of the file.
type Question struct {
	Key    string // as in the table
	Prompt string
}

// Settings is one [channels.NAME] table. It is plain data, which its methods leave as it
// is: at a reload the channel reconnects unless old and new are [reflect.DeepEqual].
type Settings interface {
	// Check refuses missing or impossible values with a [*SettingError]. It runs before
	// credentials are resolved, so it can only tell whether a [Secret] is empty.
	Check() error
	// Open builds the adapter. Each field of type [Secret] holds the credential itself by
	// then. Open makes no network call and starts nothing, as every reload and check
	// calls it, and most drop the adapter without running it.
	Open(env Env) (Adapter, error)
}

// Env is what the program lends to an adapter. It sets every field.
type Env struct {
	// Name is the channel's name in the configuration, for use in remedies.
	Name string
	Log  *slog.Logger
	// Stdin and Stdout are the service's own, for a channel on its terminal. Other commands
	// lend an empty input, and an output that nobody sees.
	Stdin  io.Reader
	Stdout io.Writer
}

// A Secret is a setting that holds a credential. The file gives it as a reference,
// such as "env:NAME", which the program resolves. Convert it to a string to use it.
// It may stand in a list or a nested table too.
type Secret string

// String keeps the value out of what fmt prints with %v, %s or %q.
func (Secret) String() string { return "[secret]" }

// GoString does so for %#v. Encoders such as JSON's still write the value.
func (s Secret) GoString() string { return s.String() }

// A SettingError blames one key of a table, so that its file and line can be named.
type SettingError struct {
	Key string
	// Reason continues a sentence that starts with the key, and says the way out.
	Reason string
}

// Error returns the key and the reason.
func (e *SettingError) Error() string { return e.Key + " " + e.Reason }
