package webhooks

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"countersign/store/text"
)

// A payload is a delivery's JSON. Its numbers are kept as they were written.
type payload struct{ root any }

func parsePayload(body []byte) (payload, error) {
	var p payload
	content, err := text.FromFile(body)
	if err != nil {
		return p, err
	}
	decoder := json.NewDecoder(strings.NewReader(content))
	decoder.UseNumber()
	switch err := decoder.Decode(&p.root); {
	case errors.Is(err, io.EOF):
		return p, errors.New("it is empty")
	case err != nil:
		return p, err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return p, errors.New("more follows the first value")
	}
	return p, nil
}

// value returns what stands at a path such as "alerts.0.labels.service", or nil. A name may itself hold dots, as labels do.
func (p payload) value(path string) any {
	name, rest, _ := strings.Cut(path, ".")
	var below any
	switch node := p.root.(type) {
	case map[string]any:
		if whole, found := node[path]; found {
			return whole
		}
		below = node[name]
	case []any:
		if i, err := strconv.Atoi(name); err == nil && i >= 0 && i < len(node) {
			below = node[i]
		}
	}
	if below == nil || rest == "" {
		return below
	}
	return payload{below}.value(rest)
}

// field is [payload.value] as text. What is missing is "".
func (p payload) field(path string) string {
	switch value := p.value(path).(type) {
	case nil:
		return ""
	case string:
		return value
	default:
		return encode(value)
	}
}

// list returns the items of the array at a path.
func (p payload) list(path string) (items []payload) {
	array, _ := p.value(path).([]any)
	for _, item := range array {
		items = append(items, payload{item})
	}
	return items
}

var placeholder = text.Pattern(`\{[^{}\s]+\}`)

// fill replaces each {path} in a template, and returns the paths at which nothing stands. What it fills in is not read again.
func (p payload) fill(template string) (filled string, missing []string) {
	filled = placeholder().ReplaceAllStringFunc(template, func(match string) string {
		path := strings.Trim(match, "{}")
		value := p.field(path)
		if value == "" {
			missing = append(missing, path)
		}
		return value
	})
	return filled, missing
}

// A filter gives, for each path, the values that may stand there.
type filter map[string][]string

func (p payload) matches(f filter) bool {
	for path, allowed := range f {
		if !slices.Contains(allowed, p.field(path)) {
			return false
		}
	}
	return true
}

// encode writes decoded JSON again, with its keys in order.
func encode(value any) string {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // what was decoded always encodes
	return strings.TrimSpace(out.String())
}

func digest(texts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", texts))
	return hex.EncodeToString(sum[:12])
}
