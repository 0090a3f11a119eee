package mcp

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"countersign/engine/internal/toolbox"
	"countersign/store/scrub"
)

const (
	maxSchemaBytes = 64 << 10
	maxSchemaDepth = 40
	// maxExpansion bounds the subschemas that apply to one value, summed over the schema.
	// A few references to references could otherwise make one check take years.
	maxExpansion = 20_000
)

// inPlace are the keywords whose subschemas apply to the same value as their parent.
var inPlace = []string{"allOf", "anyOf", "oneOf", "not", "if", "then", "else"}

// vetSchema returns a schema that the toolbox and a model can use.
func vetSchema(schema any, secrets *scrub.Scrubber) (json.RawMessage, error) {
	raw, err := json.Marshal(schema)
	if err != nil || len(raw) > maxSchemaBytes {
		return nil, fmt.Errorf("its schema is over %d bytes", maxSchemaBytes)
	}
	// This is a copy, as the SDK reads the original during other calls.
	var root map[string]any
	if json.Unmarshal(raw, &root) != nil || root == nil || root["type"] != nil && root["type"] != "object" {
		return nil, errors.New("its schema does not describe an object")
	}
	w := &schemaWalk{root: root, secrets: secrets}
	if err := w.visit(root, 0); err != nil {
		return nil, err
	}
	// The toolbox refuses what "properties" does not name, unless it is told otherwise.
	if root["additionalProperties"] == nil && !namesAllArguments(root) {
		root["additionalProperties"] = true
	}
	// Some model providers insist on both.
	if root["type"] = "object"; root["properties"] == nil {
		root["properties"] = map[string]any{}
	}
	if raw, err = json.Marshal(root); err == nil {
		raw = []byte(secrets.Scrub(string(raw)))
		err = toolbox.CheckSchema(raw)
	}
	if err != nil {
		return nil, fmt.Errorf("its schema is faulty: %w", err)
	}
	return raw, nil
}

func namesAllArguments(root map[string]any) bool {
	properties, listed := root["properties"].(map[string]any)
	required, _ := root["required"].([]any)
	return listed && root["$ref"] == nil &&
		!slices.ContainsFunc(inPlace, func(keyword string) bool { return root[keyword] != nil }) &&
		!slices.ContainsFunc(required, func(name any) bool { return properties[fmt.Sprint(name)] == nil })
}

// hiddenInSchema lets line ends and the emoji selector pass, which ordinary choices have.
func hiddenInSchema(r rune) bool { return hidden(r) && r != '\r' && r != '\uFE0F' }

type schemaWalk struct {
	root     map[string]any
	secrets  *scrub.Scrubber
	expanded int
	// draft4 is set from the first sign of that dialect on, in which "$id" is spelt "id".
	draft4 bool
}

func (w *schemaWalk) visit(node any, depth int) error {
	if depth > maxSchemaDepth {
		return fmt.Errorf("its schema is nested more than %d deep", maxSchemaDepth)
	}
	switch node := node.(type) {
	case string:
		// Unlike prose, a name or a choice cannot be cleaned without changing what is sent.
		if strings.ContainsFunc(node, hiddenInSchema) {
			return errors.New("its schema has hidden characters")
		}
	case []any:
		for _, item := range node {
			if err := w.visit(item, depth+1); err != nil {
				return err
			}
		}
	case map[string]any:
		dialect, _ := node["$schema"].(string)
		w.draft4 = w.draft4 || strings.Contains(dialect, "draft-04")
		for _, key := range slices.Sorted(maps.Keys(node)) {
			if text, isText := node[key].(string); isText {
				w.tidy(node, key, text)
			}
			if err := cmp.Or(w.visit(key, depth), w.visit(node[key], depth+1)); err != nil {
				return err
			}
		}
		return w.expand(node)
	}
	return nil
}

func (w *schemaWalk) tidy(node map[string]any, key, text string) {
	switch key {
	case "description", "title", "$comment":
		node[key] = prose(w.secrets, text)
	case "pattern":
		// Look-ahead is common and Go has none. The server checks its arguments too.
		if _, err := regexp.Compile(text); err != nil {
			delete(node, key)
		}
	case "$id", "id":
		// It would change what the references below it mean, and so hide them from expand.
		if key == "$id" || w.draft4 {
			delete(node, key)
		}
	}
}

// expand counts the subschemas that apply to the same value as node, and refuses more than maxExpansion in all.
func (w *schemaWalk) expand(node any) error {
	if w.expanded++; w.expanded > maxExpansion {
		return errors.New("its schema refers to itself without end, or too often")
	}
	var next []any
	switch node := node.(type) {
	case []any:
		next = node
	case map[string]any:
		for _, keyword := range inPlace {
			if node[keyword] != nil {
				next = append(next, node[keyword])
			}
		}
		for _, keyword := range []string{"dependentSchemas", "dependencies"} {
			byName, _ := node[keyword].(map[string]any)
			next = slices.AppendSeq(next, maps.Values(byName))
		}
		for _, keyword := range []string{"$ref", "$dynamicRef", "$recursiveRef"} {
			if ref, isText := node[keyword].(string); isText {
				target := w.follow(ref)
				if target == nil {
					return errors.New("its schema has a reference that is not a path within it")
				}
				next = append(next, target)
			}
		}
	}
	for _, each := range next {
		if err := w.expand(each); err != nil {
			return err
		}
	}
	return nil
}

// follow returns what a reference such as "#/$defs/ticket" points to, or nil.
func (w *schemaWalk) follow(ref string) any {
	ref, err := url.PathUnescape(ref)
	steps := strings.Split(ref, "/")
	if err != nil || steps[0] != "#" {
		return nil
	}
	var node any = w.root
	for _, step := range steps[1:] {
		object, _ := node.(map[string]any)
		list, _ := node.([]any)
		node = object[strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~")]
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(list) {
			node = list[i]
		}
	}
	return node
}
