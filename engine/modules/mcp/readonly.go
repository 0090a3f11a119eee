package mcp

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"countersign/approvals"
	"countersign/engine/internal/netguard"
	"countersign/store/health"
	"countersign/store/text"
)

var (
	validPattern = regexp.MustCompile(`^[\w*?-]+$`)
	readingName  = regexp.MustCompile(`^((?i:get|list|read|search|find|describe|show))($|[_A-Z-])`)
	// compoundName is of a tool that does a second thing, such as get_or_create.
	compoundName = regexp.MustCompile(`[_-](and|or)[_-]|[a-z](And|Or)[A-Z]`)
)

// readOnlyProblem says what is wrong with the server's read_only, or returns "".
func (s *Server) readOnlyProblem(server string) string {
	for _, pattern := range s.ReadOnly {
		if !validPattern.MatchString(pattern) {
			return fmt.Sprintf(`must list tools as `+"`countersign mcp tools`"+` names them, or patterns, like ["get_*", "search"]; it has %q`, pattern)
		}
		if prefix := server + separator; strings.HasPrefix(strings.ToLower(pattern), prefix) {
			return fmt.Sprintf("names tools without the server's prefix; remove %s from %q", prefix, pattern)
		}
	}
	return ""
}

// bareName returns a tool's name without its server's prefix.
func bareName(tool string) string {
	_, name, _ := strings.Cut(tool, separator)
	return name
}

// matches reports whether a pattern of read_only covers the tool, as a rule's pattern would.
func matches(pattern, tool string) bool {
	return approvals.Condition{Tool: pattern}.Covers(bareName(tool))
}

// declaresReadOnly reports whether the operator has declared the tool read-only. The server may be nil.
func (s *Server) declaresReadOnly(tool string) bool {
	return s != nil && slices.ContainsFunc(s.ReadOnly, func(pattern string) bool { return matches(pattern, tool) })
}

// readOnlyChecks warns of a pattern that matches none of the server's tools, and of a read-only tool that takes an address.
func (s *Server) readOnlyChecks(server string, tools []Definition) (results []health.Result) {
	var names, readOnly, addressed []string
	for _, d := range tools {
		if names = append(names, bareName(d.Name)); !s.declaresReadOnly(d.Name) {
			continue
		}
		if readOnly = append(readOnly, bareName(d.Name)); d.takesAddress() {
			addressed = append(addressed, bareName(d.Name))
		}
	}
	check := toolsetPrefix + server + ":read_only"
	for _, pattern := range s.ReadOnly {
		if !slices.ContainsFunc(tools, func(d Definition) bool { return matches(pattern, d.Name) }) {
			results = append(results, health.Warning(check, fmt.Sprintf("%q matches none of its tools.", pattern), "Correct or remove it; "+text.Suggest(pattern, names)))
		}
	}
	if addressed != nil {
		results = append(results, health.Warning(check,
			"These read-only tools take an address, so foreign text could have them carry data to a stranger: "+joinSome(addressed)+".",
			"Take them out of read_only, unless the server reaches only hosts that you trust."))
	}
	if results == nil && readOnly != nil {
		results = append(results, health.Good(check, "Declared read-only: %s.", joinSome(readOnly)))
	}
	return results
}

// takesAddress guesses whether one of the tool's arguments is a URL or a host.
func (d Definition) takesAddress() bool {
	var schema any
	return json.Unmarshal(d.Schema, &schema) == nil && hasAddress(schema)
}

// hasAddress searches a part of a schema. A value that must be one of a list is not the caller's to choose.
func hasAddress(part any) bool {
	switch part := part.(type) {
	case []any:
		return slices.ContainsFunc(part, hasAddress)
	case map[string]any:
		if format, _ := part["format"].(string); slices.Contains([]string{"uri", "url", "iri", "hostname", "ipv4", "ipv6"}, format) {
			return true
		}
		properties, _ := part["properties"].(map[string]any)
		for name, property := range properties {
			about, _ := property.(map[string]any)
			if netguard.NamesAddress(name) && about["enum"] == nil && about["type"] != "boolean" && about["type"] != "integer" {
				return true
			}
		}
		return slices.ContainsFunc(slices.Collect(maps.Values(part)), hasAddress)
	}
	return false
}

// seemsReadOnly guesses from the tool's name and the server's hints. It is only for a suggestion to the operator.
func (d Definition) seemsReadOnly() bool {
	name := bareName(d.Name)
	switch {
	case d.Held, d.takesAddress(), compoundName.MatchString(name):
		return false
	case strings.Contains(d.Hints, `"readOnlyHint": true`):
		return true
	}
	return readingName.MatchString(name) && !strings.Contains(d.Hints, `"destructiveHint": true`)
}

// suggestReadOnly proposes a read_only list to the operator, or returns "" if it would add nothing.
// The list has names and no patterns, so that it frees no tool which the server adds later.
func (s *Server) suggestReadOnly(server string, tools []Definition) string {
	var list []string
	for _, d := range tools {
		if d.seemsReadOnly() && !s.declaresReadOnly(d.Name) {
			list = append(list, bareName(d.Name))
		}
	}
	if s == nil || list == nil {
		return ""
	}
	return fmt.Sprintf("Going by names and the server's own hints, some tools only read. That decides nothing.\n"+
		"Check each, and to let agents call them without a card, write under [mcp.%s]:\n\n%s", server, s.readOnlyWith(list...))
}

// readOnlyWith returns the server's read_only line with more tools. Neither names nor patterns have anything to escape.
func (s *Server) readOnlyWith(names ...string) string {
	return `read_only = ["` + strings.Join(slices.Concat(s.ReadOnly, names), `", "`) + `"]`
}
