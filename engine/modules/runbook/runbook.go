package runbook

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"countersign/engine/internal/writable"
	"countersign/store/refusal"
)

const (
	defaultTimeout = time.Minute
	longestTimeout = 24 * time.Hour
	toolPrefix     = "runbook_"
	toolsetPrefix  = "runbook:"

	longestValue = 1000
	// largestNumber is the last whole number that every reader of JSON keeps exact.
	largestNumber = 1 << 53
)

// A Runbook is a [runbooks.NAME] table.
type Runbook struct {
	Description string `toml:"description"`
	// Command is the program and its arguments, in which {name} stands for a parameter.
	Command []string `toml:"command"`
	// Steps replace the command. Each calls another runbook, and is written as after the run command.
	Steps []string `toml:"steps"`
	// OnFailure are the steps that run after one of Steps has failed.
	OnFailure []string         `toml:"on_failure"`
	Params    map[string]Param `toml:"params"`
	Timeout   time.Duration    `toml:"timeout"`
	// Dir is the folder that it runs in. Empty means the root.
	Dir string `toml:"dir"`
	// Env is added to its otherwise fixed environment.
	Env map[string]string `toml:"env"`
	// People are those who may call it with the run command. Nil means everyone listed.
	People []string `toml:"people"`
	// Outputs are the paths among its arguments that it writes, whose content no approval depends on.
	Outputs []string `toml:"outputs"`
	// TrustedOutput means that what it prints is not foreign text.
	TrustedOutput bool `toml:"trusted_output"`
	// ReadOnly means that it changes nothing, and that its arguments reach only what is trusted with them.
	ReadOnly bool `toml:"read_only"`

	// workspaces are where its program must not lie.
	workspaces writable.Folders
}

// A Config is the [runbooks] table: every runbook by its name.
type Config map[string]Runbook

func (c Config) names() []string { return slices.Sorted(maps.Keys(c)) }

// toolName returns the name by which models and policies know a runbook.
func toolName(name string) string { return toolPrefix + name }

func (r Runbook) timeLimit() time.Duration { return cmp.Or(r.Timeout, defaultTimeout) }

func (r Runbook) paramNames() []string { return slices.Sorted(maps.Keys(r.Params)) }

// Usage returns the parameters as a person writes them after the runbook's name.
func (r Runbook) Usage() string {
	var parts []string
	for _, name := range r.paramNames() {
		part := name + "=" + r.Params[name].shape()
		if r.Params[name].Default != "" {
			part = "[" + part + "]"
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, " ")
}

var placeholder = regexp.MustCompile(`\{([a-z][a-z0-9_]*)\}`)

// argv checks the values, and fills them into the command.
func (r Runbook) argv(given map[string]string) ([]string, error) {
	values, err := r.complete(given)
	if err != nil {
		return nil, err
	}
	return r.command(values), nil
}

// complete checks the values, and returns them with the defaults of those that are not given.
func (r Runbook) complete(given map[string]string) (map[string]string, error) {
	if err := r.checkNames(given); err != nil {
		return nil, err
	}
	values := map[string]string{}
	for _, name := range r.paramNames() {
		value, isGiven := given[name]
		if !isGiven {
			value = r.Params[name].Default
		}
		if problem := r.valueProblem(name, value); problem != "" {
			return nil, refusal.Errorf("%s %s", name, problem)
		}
		values[name] = value
	}
	return values, nil
}

func (r Runbook) command(values map[string]string) []string {
	argv := make([]string, len(r.Command))
	for i, arg := range r.Command {
		argv[i] = expand(arg, values)
	}
	return argv
}

// expand fills values into a template. Braces that name no parameter stay, as many programs have a use for them.
// Braces inside a value are never expanded.
func expand(template string, values map[string]string) string {
	return placeholder.ReplaceAllStringFunc(template, func(found string) string { return cmp.Or(values[strings.Trim(found, "{}")], found) })
}

// valueProblem continues a sentence that starts with the parameter's name, or is empty.
func (r Runbook) valueProblem(name, value string) string {
	leads := slices.ContainsFunc(r.Command, func(arg string) bool { return strings.HasPrefix(arg, "{"+name+"}") })
	// Programs take "+x" for an option too, and "@x" for a file of options.
	if leads && strings.IndexAny(value, "-+@") == 0 {
		return fmt.Sprintf("cannot start with %q, as the program could take it for an option", value[:1])
	}
	problem := r.Params[name].problem(value)
	if problem == "" && r.Params[name].Pattern != "" && !inertValue.MatchString(value) && r.becomesCode(name) {
		return "becomes part of code in this command, so it can have only letters, digits and _@%+=:,./-; the operator can list other values under one_of"
	}
	return problem
}

// fingerprint covers all that decides what a call does, the workspace files that it names
// included, so that neither an approval nor a grant outlives a change to it. It refuses a
// call that would run code from a workspace.
func (r Runbook) fingerprint(argv []string) (string, error) {
	report := r.inspect(r.workspaces.Now(), argv)
	if report.Problem != nil {
		return "", refusal.Errorf("%s", report.Problem)
	}
	report.Inputs = slices.DeleteFunc(report.Inputs, func(path string) bool {
		return slices.ContainsFunc(r.Outputs, func(output string) bool {
			return strings.HasPrefix(filepath.Clean(path)+"/", filepath.Clean(output)+"/")
		})
	})
	inputs, err := report.InputState()
	if err != nil {
		return "", refusal.Errorf("%s", err)
	}
	encoded, _ := json.Marshal([]any{argv, r.Dir, r.Env}) // strings always encode
	return fmt.Sprintf("%x", sha256.Sum256(append(encoded, inputs...))), nil
}

// A Param is a choice, a pattern or a whole number.
type Param struct {
	Description string   `toml:"description"`
	OneOf       []string `toml:"one_of"`
	// Pattern is a regular expression that must match the whole value.
	Pattern string `toml:"pattern"`
	Min     int64  `toml:"min"`
	// Max makes it a number.
	Max *int64 `toml:"max"`
	// Default makes it optional.
	Default string `toml:"default"`
}

func (p Param) anchored() string { return "^(?:" + p.Pattern + ")$" }

func (p Param) shape() string {
	switch {
	case p.Max != nil:
		return fmt.Sprintf("%d..%d", p.Min, *p.Max)
	case p.Pattern != "":
		return "/" + p.Pattern + "/"
	}
	return strings.Join(p.OneOf, "|")
}

// problem continues a sentence that starts with the parameter's name, or is empty.
func (p Param) problem(value string) string {
	switch {
	case value == "" || len(value) > longestValue:
		return fmt.Sprintf("needs a value of 1 to %d bytes", longestValue)
	case !utf8.ValidString(value) || strings.ContainsFunc(value, func(r rune) bool { return !unicode.IsPrint(r) }):
		return "cannot have line breaks or invisible characters"
	case p.Max != nil:
		// Written as it is printed, since a program may read 010 as eight.
		if n, err := strconv.ParseInt(value, 10, 64); err != nil || n < p.Min || n > *p.Max || strconv.FormatInt(n, 10) != value {
			return fmt.Sprintf("must be a whole number from %d to %d", p.Min, *p.Max)
		}
	case p.Pattern != "":
		if matches, _ := regexp.MatchString(p.anchored(), value); !matches { // a faulty pattern matches nothing
			return "must match " + p.shape()
		}
	case !slices.Contains(p.OneOf, value):
		return "must be one of " + strings.Join(p.OneOf, ", ")
	}
	return ""
}

func (p Param) schema() map[string]any {
	schema := map[string]any{"type": "string"}
	switch {
	case p.Max != nil:
		schema["type"], schema["minimum"], schema["maximum"] = "integer", p.Min, *p.Max
	case p.Pattern == "":
		schema["enum"] = p.OneOf
	}
	// The pattern goes in the description, as model servers refuse dialects other than their own.
	about := p.Description
	if p.Pattern != "" {
		about += " Must match " + p.shape() + "."
	}
	if p.Default != "" {
		about += " Default: " + p.Default
	}
	if about != "" {
		schema["description"] = strings.TrimSpace(about)
	}
	return schema
}
