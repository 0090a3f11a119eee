package mcp

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"countersign/engine/internal/diff"
	"countersign/store"
	"countersign/store/scrub"
	"countersign/store/text"
)

const (
	maxHintBytes = 4 << 10
	// codeLength is in hex digits. It is long because a server could search for two definitions with one code.
	codeLength = 32
)

// A Change is a tool that is held back, as it is new or differs from the accepted one.
type Change struct {
	Tool string `json:"tool"`
	New  bool   `json:"new"`
	// Code names exactly this difference.
	Code string `json:"code"`
	Diff string `json:"diff"`

	offered Definition
}

// CodeOf returns the code that names all the changes together.
func CodeOf(changes []Change) string {
	if len(changes) == 1 {
		return changes[0].Code
	}
	return digest(codesOf(changes))[:codeLength]
}

func codesOf(changes []Change) (codes []string) {
	for _, c := range changes {
		codes = append(codes, c.Code)
	}
	return codes
}

// NamesOf lists the changes' tools for a sentence.
func NamesOf(changes []Change) string {
	var names []string
	for _, c := range changes {
		names = append(names, c.Tool)
	}
	return some(names)
}

// Changes returns those of a server's tools that have not been accepted as they are. The
// first list that a server ever gives has none.
func Changes(q store.Querier, server string, tools []Definition) ([]Change, error) {
	seen, err := store.Value[bool](q, `SELECT count(*) FROM mcp_reviews WHERE server = ?`, server)
	if err != nil || !seen {
		return nil, err
	}
	var changes []Change
	for _, d := range tools {
		accepted, found, err := store.Maybe(q, (*Definition).fields,
			`SELECT name, remote, description, schema, hints, version, 0 FROM mcp_accepted WHERE server = ? AND name = ?`, server, d.Name)
		if err != nil {
			return nil, err
		}
		if !found || accepted.Version != d.Version && accepted.content() != d.content() {
			changes = append(changes, changeOf(accepted, d))
		}
	}
	return changes, nil
}

func changeOf(accepted, offered Definition) Change {
	c := Change{Tool: offered.Name, New: accepted.Name == "", offered: offered}
	c.Code = digest(accepted.content(), offered.content())[:codeLength]
	from, before := "/dev/null", ""
	if !c.New {
		from, before = "accepted/"+c.Tool, accepted.text()
	}
	c.Diff = diff.Masked(func(masked string) string { return masked }, from, "offered/"+c.Tool, before, offered.text())
	return c
}

// content is a digest of what the server says of the tool. Unlike Version, it outlasts a
// change to the server's settings.
func (d Definition) content() string {
	return digest(d.Name, d.Remote, d.Description, string(d.Schema), d.Hints)
}

// text is the definition as a person reads it.
func (d Definition) text() string {
	return fmt.Sprintf("Name: %s\nDescription:\n%s\nArguments: %s\n%s", d.Remote, d.Description, indented(d.Schema), d.Hints)
}

// indented puts each key on a line, unless deep nesting would make that much longer.
func indented(value []byte) string {
	var out bytes.Buffer
	if json.Indent(&out, value, "", " ") != nil || out.Len() > 2*maxSchemaBytes {
		return string(value)
	}
	return out.String()
}

// hintsOf words the parts of a definition that no model gets, as a change there can still
// mean that the tool does something else. A digest stands for what is too long to show.
func hintsOf(t *sdk.Tool, secrets *scrub.Scrubber) string {
	var hints strings.Builder
	add := func(label string, value any) {
		encoded, _ := json.Marshal(value) // it was decoded from JSON
		if text := indented(encoded); text != "null" && text != `""` {
			fmt.Fprintf(&hints, "%s: %s\n", label, text)
		}
	}
	if len([]rune(t.Description)) > maxDescription {
		add("Digest of the uncut description", digest(t.Description))
	}
	add("Title", plain(secrets, t.Title))
	add("Annotations", t.Annotations)
	add("Result", t.OutputSchema)
	content := plain(secrets, hints.String())
	if len(content) > maxHintBytes {
		return text.Clip(content, maxHintBytes) + "…\nDigest of the rest: " + digest(content) + "\n"
	}
	return content
}
