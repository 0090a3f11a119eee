// Package toolbox holds the tools, and stands on both sides of each call: it checks the
// arguments that go in, and scrubs and caps the result that comes out.
package toolbox

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"countersign/approvals"
	"countersign/engine/tool"
	"countersign/store/health"
	"countersign/store/text"
)

const (
	maxArgsBytes = 2 << 20
	maxComplaint = 600
)

// MaxResultBytes is the most of a result that a model is shown at once.
const MaxResultBytes = 32 << 10

// ValidName is what every provider takes as the name of a tool.
var ValidName = text.NewName(`[A-Za-z0-9_-]+`, 64)

// A Box is every tool of the program.
type Box struct {
	sets  []Set
	tools []*Tool // sorted by name
}

// A Tool is a [tool.Tool] with its schema ready for use.
type Tool struct {
	tool.Tool
	Set Set
	// Compiling waits for the first call, as it is slow and most tools are rarely used.
	schema func() (*jsonschema.Schema, error)
}

// New refuses tools that are incomplete or share a name. Beside an error, the box lacks only those.
func New(sets []Set) (*Box, error) {
	b, setOf := &Box{}, map[string]string{}
	var errs []error
	for _, set := range sets {
		given := set.Tools
		set.Tools = nil
		for _, t := range given {
			switch other, taken := setOf[strings.ToLower(t.Name)]; {
			case !ValidName.MatchString(t.Name):
				errs = append(errs, fmt.Errorf("the tool name %q must be 1 to 64 letters, digits, _ and -", t.Name))
			case taken:
				errs = append(errs, fmt.Errorf("the toolsets %q and %q both have a tool named %s; rename one", other, set.Name, t.Name))
			case t.Run == nil:
				errs = append(errs, fmt.Errorf("the tool %s needs a Run function", t.Name))
			case !slices.Contains([]tool.Effect{tool.Read, tool.Write, tool.Outward}, t.Effect):
				errs = append(errs, fmt.Errorf("the tool %s needs an Effect: Read, Write or Outward", t.Name))
			case !json.Valid(t.Schema):
				errs = append(errs, fmt.Errorf("the tool %s needs a Schema in JSON", t.Name))
			default:
				setOf[strings.ToLower(t.Name)], set.Tools = set.Name, append(set.Tools, t)
				b.tools = append(b.tools, &Tool{Tool: t, Set: set, schema: sync.OnceValues(func() (*jsonschema.Schema, error) { return compile(t.Schema) })})
			}
		}
		b.sets = append(b.sets, set)
	}
	slices.SortFunc(b.tools, func(a, b *Tool) int { return strings.Compare(a.Name, b.Name) })
	return b, errors.Join(errs...)
}

// Serving looks among the named sets for one that a server supplies, and that has this name or would own a tool of this name.
func (b *Box) Serving(sets []string, name string) (Set, bool) {
	for _, set := range b.sets {
		if set.Connect != nil && (name == set.Name || strings.HasPrefix(name, set.Prefix)) && slices.Contains(sets, set.Name) {
			return set, true
		}
	}
	return Set{}, false
}

// ToolNames returns the names of the tools in the sets.
func ToolNames(sets []Set) (names []string) {
	for _, set := range sets {
		for _, t := range set.Tools {
			names = append(names, t.Name)
		}
	}
	return names
}

// CheckSchema says what keeps a schema from being used.
func CheckSchema(schema json.RawMessage) error {
	_, err := compile(schema)
	return err
}

// All returns every set.
func (b *Box) All() []Set { return b.sets }

// Sets returns the named sets, and the one without a name, which every agent has.
func (b *Box) Sets(names []string) []Set {
	return slices.DeleteFunc(slices.Clone(b.sets), func(set Set) bool { return !has(names, set.Name) })
}

func has(names []string, set string) bool { return set == "" || slices.Contains(names, set) }

// Find returns the tool of that name, if it is in one of the named sets.
func (b *Box) Find(sets []string, name string) (*Tool, error) {
	var names []string
	for _, t := range b.tools {
		if !has(sets, t.Set.Name) {
			continue
		}
		if t.Name == name {
			return t, nil
		}
		names = append(names, t.Name)
	}
	return nil, fmt.Errorf("this agent has no tool %q; %s", text.Line(name, 64), text.Suggest(name, names))
}

// Check returns the arguments in canonical form, or what is wrong with them.
func (t *Tool) Check(args string) (json.RawMessage, error) {
	if len(args) > maxArgsBytes {
		return nil, fmt.Errorf("the arguments are over %d bytes; do the work in smaller calls", maxArgsBytes)
	}
	canonical, err := approvals.Canonical([]byte(args))
	if err != nil {
		return nil, fmt.Errorf("the arguments are not valid JSON: %w", err)
	}
	schema, err := t.schema()
	if err != nil {
		return nil, fmt.Errorf("the tool's schema is faulty: %w", err)
	}
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(canonical))
	if err != nil {
		return nil, err
	}
	if effortOf(schema, value) > maxEffort {
		return nil, errors.New("the arguments are too many or nested too deep for this tool's schema to be checked; do the work in smaller calls")
	}
	if err := schema.Validate(value); err != nil {
		// The first line only names the schema.
		_, violations, _ := strings.Cut(err.Error(), "\n")
		return nil, fmt.Errorf("the arguments do not match the tool's schema: %s", text.Line(violations, maxComplaint))
	}
	return canonical, nil
}

func compile(raw json.RawMessage) (*jsonschema.Schema, error) {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(raw))
	if err != nil {
		return nil, err
	}
	// Go's JSON decoder ignores letter case, so an unnamed "Path" could otherwise
	// override the "path" that a person approved.
	if object, ok := document.(map[string]any); ok && object["additionalProperties"] == nil && object["unevaluatedProperties"] == nil {
		object["additionalProperties"] = false
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(noLoader{})
	if err := compiler.AddResource("urn:arguments", document); err != nil {
		return nil, err
	}
	return compiler.Compile("urn:arguments")
}

type noLoader struct{}

func (noLoader) Load(string) (any, error) {
	return nil, errors.New("a schema may not refer to other documents")
}

// Finish masks the secrets in a result, and shortens it for a model.
func Finish(content string, scrub func(string) string) string { return Fit(Mask(content, scrub)) }

// Mask makes a result valid text without secrets. It comes before any cut, so that no secret
// is cut into a piece that the scrubber would not know.
func Mask(content string, scrub func(string) string) string {
	return scrub(strings.ToValidUTF8(content, "\uFFFD"))
}

// Fit gives a model the start and the end of a masked result that is too long.
func Fit(masked string) string {
	if strings.TrimSpace(masked) == "" {
		return "(no output)"
	}
	return text.Ends(masked, MaxResultBytes)
}

// A Set is a toolset together with what the engine must know about it, so that the engine
// never has to recognise a set by its name. All that it adds to [tool.Set] is optional.
type Set struct {
	tool.Set
	// Default gives the set to agents whose agent.toml lists no tools.
	Default bool
	// Includes names further sets that every agent with this one gets.
	Includes []string
	// Implied means that agent.toml cannot name the set, which comes only with those that include it.
	Implied bool
	// Unlisted means that a model is told of its tools only in the conversations to which the engine offers them.
	Unlisted bool
	// RunsCode means that a call can read and write anything in the workspace.
	RunsCode bool
	// CommandTool names the tool, if any, whose argument "command" is a shell command for rules to match.
	CommandTool string
	// QuietWrites means that its Write tools only confirm, so their results hold nothing private.
	QuietWrites bool
	// Echoes names the tools whose results only repeat their arguments, and so hold nothing private either.
	Echoes []string
	// Browses means that its calls work on one open page. They run in turn, their fetches keep to the
	// rules for web_fetch too, and their results are private material only where a plan says so.
	Browses bool
	// NoRequests means that its Outward tools have no method or host for a rule to match.
	NoRequests bool

	// Manual reports whether a person may call the tool directly, without an agent.
	Manual func(person, tool string) bool
	// Runbook is set if a task may call the set's tool.
	Runbook *Runbook
	// Withheld names the tools that cannot work for an agent as things are set up. Its model is not told of them.
	Withheld func(agent string) []string
	// SchemaFor returns a tool's schema as the agent's model is to see it. Calls are checked against the tool's own.
	SchemaFor func(agent string, schema json.RawMessage) json.RawMessage
	// Note returns a paragraph for the agent's system prompt, or "".
	Note func(agent string) (string, error)
	// Prepare is called before an agent's first real run in each process.
	Prepare func(ctx context.Context, agent string)
	// Try checks that the set can work for an agent that is on trial.
	Try func(ctx context.Context, agent string) []health.Result

	// Prefix is set if a server supplies the tools at run time, and starts each of their names.
	Prefix string
	// Connect brings the tools of such a set up to date. Its error is shown to the model.
	Connect func(context.Context) error
	// Held returns an error for the model if a tool of such a set waits for a person to accept it.
	Held func(tool string) error
}

// Schema returns the JSON Schema of an object with the given properties.
func Schema(properties string, required ...string) json.RawMessage {
	schema := `{"type":"object","properties":{` + properties + `}`
	if len(required) > 0 {
		schema += `,"required":["` + strings.Join(required, `","`) + `"]`
	}
	return json.RawMessage(schema + "}")
}
