// Package tool says what an agent's tool is.
//
// A tool does its work and describes it. The engine does the rest for every tool
// alike: it checks arguments against the schema, applies policy, puts cards to people,
// journals the call, and scrubs and caps the result.
//
// The structs here may gain fields, whose zero values keep things as they are, so name
// the fields in a literal.
package tool

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"countersign/channel"
	"countersign/engine/internal/netguard"
	"countersign/store/scrub"
	"countersign/store/text"
)

// A Set is tools that an agent gets together, by naming the set in agent.toml.
type Set struct {
	// Name has small letters, digits, "_" and "-", a letter first, and is no other set's.
	Name string
	// Description is one line. A set that has one is only listed in the prompt, until the
	// agent loads it or calls one of its tools. One without is sent with every request.
	Description string
	Tools       []Tool
}

// A Tool is one thing that an agent can do. Its functions may be called concurrently.
type Tool struct {
	// Name has letters, digits, "_" and "-", 64 at most.
	Name string
	// Description is for the model, and is paid for in every request.
	Description string
	// Schema is the JSON Schema of the arguments, an object. Arguments that it does not
	// name among its properties are refused, unless it sets additionalProperties. A nested
	// object must set that to false itself: Go decodes "Mode" into the field for "mode",
	// which would pass by what the schema says of the latter.
	Schema json.RawMessage
	// Effect is required. The [Read] and ReadOnly calls of one step run at the same time.
	Effect Effect
	// Consent is the tool's policy unless the operator sets another.
	Consent Consent
	// ReadOnly is the operator's word that an [Outward] tool changes nothing, and that its
	// arguments reach only what is trusted with them. Its calls then default to [Auto], also
	// after foreign text, and may be repeated. Never set it because a server claims so.
	ReadOnly bool
	// OnDemand lists the tool by its name alone until the agent loads or calls it, even
	// though the rest of its set is sent with every request. The name must say what it does.
	OnDemand bool

	// Files names the workspace files that the call reads and writes, so that marks of
	// foreign text travel with them. A tool that touches the workspace must have it.
	Files func(c Call) Files
	// Plan says what the call would do, and changes nothing. It runs before the policy
	// is applied, so an error refuses the call without troubling a person. Without it,
	// a card shows the tool's name and arguments.
	Plan func(ctx context.Context, c Call) (Plan, error)
	// Run does the call. An error goes to the model, and means that the call did not
	// take effect, unless it wraps [ErrUnknown]. Beside an error, only the result's Source
	// counts: set it if the error quotes foreign text.
	//
	// ctx ends after 10 minutes at the latest, and Run then has 2 seconds to return. For
	// a tool that is neither a [Read] nor ReadOnly, the outcome is unknown after a later
	// return, after an error that wraps ctx's, and after a panic.
	Run func(ctx context.Context, c Call) (Result, error)
}

// Files is what a call does in the workspace.
type Files struct {
	// Path is the file that the call is about, which rules with a path are matched against.
	// It is relative to the workspace and free of symlinks.
	Path string
	// Reads is a path of which the result or an error can reveal anything, there or below.
	Reads string
	// Writes and Deletes say what the call does to Path.
	Writes, Deletes bool
}

// An Effect says how far a call reaches.
type Effect string

// The effects. A call that is not a Read is never repeated after a crash.
const (
	Read    Effect = "read"
	Write   Effect = "write" // changes something inside Countersign: the workspace or the database
	Outward Effect = "outward"
)

// Consent says whether a call needs a person by default.
type Consent int

// The kinds of consent. The zero value asks.
const (
	Approve Consent = iota
	Auto
	// AlwaysApprove asks whatever the policy says, short of deny, and allows no grant.
	AlwaysApprove
)

// A Call is one use of a tool.
type Call struct {
	// Agent is the id of the agent that calls.
	Agent string
	// Run is the id of the run that made the call. It is empty for a person's own call.
	Run string
	// Approved means that the call was staged and has now been let through. Its run may have ended.
	Approved bool
	// Taint is the source of the foreign text that an Approved call's card named, if any.
	Taint string
	// Workspace is the absolute path of the agent's workspace. It may be a symlink.
	Workspace string
	// Trash is the folder, outside the workspace, in which the built-in file tools keep
	// what the agent deletes. It may not exist yet, and no other tool should write to it.
	Trash string
	// Private is the folder, outside the workspace, of the files that the person sent in their
	// direct chat. It is empty unless the work comes from that chat, and may not exist yet.
	Private string
	// AllowHosts are the private and loopback hosts that this call may reach, as "host" or
	// "host:port". Nothing holds a tool to them but the tool itself.
	AllowHosts []string
	// MayRedirect refuses a host, as "host:port", for which the policy is stricter than for the
	// one that the call names. Ask it before following a redirect. It is nil outside the engine.
	MayRedirect func(host string) error
	// MayWrite refuses a workspace path unless file_write could write it unasked. Ask it before storing
	// a file that [Tool.Files] could not name beforehand. It is nil outside the engine.
	MayWrite func(path string) error
	// Scrubber is for a tool that cuts or converts text. It must mask first, as the engine
	// would not know a piece of a secret.
	Scrubber *scrub.Scrubber
	// Secrets are those that the agent may use without seeing them. The engine always sets it.
	Secrets Secrets
	// Args have passed the schema. Files, Plan and Run get the same ones.
	Args json.RawMessage
	// Precondition is what [Plan] returned. It is empty when Plan is called.
	Precondition string
}

// Secrets gives a tool the secrets that are bound to the calling agent. A tool's tests may
// implement it, so it gains no method.
type Secrets interface {
	// Get returns a secret's present value, and the only hosts to which it may be sent:
	// "host" for the scheme's default port, or "host:port". An error is fit for the model.
	// [Call.SecretFor] also checks the host.
	Get(ctx context.Context, name string) (value string, hosts []string, err error)
	// Audit records that the named secrets are about to be sent. After an error they must not be.
	Audit(ctx context.Context, names []string, to string) error
}

// A Plan describes a call to the person who decides on it.
type Plan struct {
	// Summary is the action in one line of plain words: "Write notes.md (120 bytes)".
	Summary string
	// Title, if set, is the card's first line in place of Summary: "Restart a service: checkout".
	Title string
	// Runs is the command that the call runs, if the first line does not give it.
	Runs string
	// Shown names the arguments that the first line, Runs or Diff show in full. The card lists all others.
	Shown []string
	// Diff shows a change to a file, in unified format.
	Diff string
	// Notes are further sentences for the person.
	Notes []string
	// Picture is a JPEG or PNG file of up to 1 MiB that goes with the card, such as a screenshot.
	Picture []byte
	// Sends is for a call whose arguments only point at what it sends, and has those texts by name. They
	// are searched for decoys, and in place of the arguments for values from foreign text. The plan must show them itself.
	Sends map[string]string
	// Scope narrows "Always allow" to calls with the same scope, such as
	// "POST https://example.com". Empty means every call of the tool.
	Scope string
	// Covers words Scope for the card, after "allows": "every POST to this host". Without it, the card quotes Scope.
	Covers string
	// Precondition records the state that Summary and Diff describe. Run must refuse
	// to act when it no longer holds.
	Precondition string
	// AlwaysApprove, if set, treats this one call as [AlwaysApprove], and completes
	// "It needs approval because".
	AlwaysApprove string
	// Method and Host, as "host:port", let policy depend on a request.
	Method, Host string
	// Fetches is the address, as the model wrote it, if reading that is all the call does.
	// Such a call can run unasked even after foreign text, if a person or a page gave that address.
	Fetches string
	// Private means that the call reads what strangers cannot, for example with a login. Its result is then
	// private material, and a page's having given the address does not free it.
	Private bool
	// Searches means that all the call does is ask the operator's own search provider.
	// Such a call can run unasked even after foreign text, whatever its arguments hold.
	Searches bool
	// Outward treats this one call as [Outward].
	Outward bool
	// Foreign is the source of any foreign text that the call would act on by itself. The
	// call is then judged as if its run had read that.
	Foreign string
	// Code is set by the shell tool, for the rules that name commands.
	Code Code
}

// Code is what a shell command runs beyond its own words.
type Code struct {
	// Scripts are the texts of the workspace files that it runs.
	Scripts []string
	// Unknown means that it also runs something that cannot be known beforehand.
	Unknown bool
	// Hidden, if set, says how it could run code that nobody would expect of its program.
	Hidden string
}

// A Result is what a call gives back.
type Result struct {
	// Text goes to the model. Past 32 KiB, it gets the start and the end, and can ask for the rest.
	Text string
	// Failure, if set, means that the call ran and did not succeed, and says how in the
	// tool's own words: "it exited with status 128". It must quote no foreign text.
	// Text is then what it printed, also beside an error that wraps [ErrUnknown].
	Failure string
	// Source names where Text came from, if that is outside the operator's control, and
	// makes it foreign text. A URL whose host is among the agent's trusted_hosts does not.
	Source string
	// Freshness is set by a tool that brings data from the internet, whose Text starts with [Freshness.Lines].
	// The engine holds it against the max_data_age of the task.
	Freshness Freshness
	// Page means that Text is a page or a search result, whose addresses may be followed.
	Page bool
	// Links are further addresses that a Page gives, which Text does not have in full.
	Links []string
	// Files go out with the agent's next answer, to where that goes.
	Files []channel.File
	// Images are PNG, JPEG, WebP or GIF files for the model to look at. The engine checks
	// them, and puts a note in place of one that the model cannot be shown.
	Images [][]byte
}

// ErrUnknown marks an error after which the call may or may not have taken effect.
// A person is told, and the call is not repeated.
var ErrUnknown = errors.New("the outcome is unknown")

// Boundary returns an error that says the call reached for what the agent may not have.
// Many of them in a row raise a finding.
func Boundary(format string, args ...any) error { return boundary(fmt.Sprintf(format, args...)) }

type boundary string

func (b boundary) Error() string { return string(b) }

// IsBoundary reports whether err wraps one that [Boundary] made.
func IsBoundary(err error) bool { return errors.As(err, new(boundary)) }

// WithArgs adapts a function that takes its arguments as a struct, for use as
// [Tool.Plan] or [Tool.Run].
func WithArgs[A, R any](f func(context.Context, Call, A) (R, error)) func(context.Context, Call) (R, error) {
	return func(ctx context.Context, c Call) (R, error) {
		var args A
		if err := json.Unmarshal(c.Args, &args); err != nil {
			var none R
			return none, err
		}
		return f(ctx, c, args)
	}
}

// SecretFor returns a secret's value if the calling agent may send it to that address: its
// binding lists the agent and the host, and the address is https, or private and in allow_hosts.
// An error is fit for the model.
//
// It records nothing, so a Plan can use it. Call [Secrets.Audit] before sending the value,
// and let it follow no redirect.
func (c Call) SecretFor(ctx context.Context, name string, to *url.URL) (string, error) {
	value, bound, err := c.Secrets.Get(ctx, name)
	if err != nil {
		return "", err
	}
	host, port, err := netguard.Split(to.Host)
	if err != nil {
		return "", err
	}
	usual := netguard.DefaultPort(to.Scheme)
	switch port = cmp.Or(port, usual); {
	case !netguard.Lists(bound, host, port, usual):
		return "", Boundary("the secret %s may be sent only to %s, not to %s; only the operator can bind it to another host",
			name, text.Line(strings.Join(bound, ", "), 500), to.Host)
	case to.Scheme != "https" && !netguard.TakesPlainSecrets(ctx, c.AllowHosts, host+":"+port):
		return "", fmt.Errorf("the secret %s is not sent unencrypted, except to a private host in allow_hosts; use https", name)
	}
	return value, nil
}
