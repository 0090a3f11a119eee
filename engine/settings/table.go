// Package settings reads the TOML files that people write, strictly and helpfully.
//
// Keys match in any letter case. An unknown key or a wrong value is an error that names
// the file, the line, the key and the likely fix. No error quotes a line of the file or
// a value of the wrong type, as either may hold a credential. Where an error does
// name a key or a value, whatever looks like a credential is masked.
//
// This package is not part of the promised API and may change.
package settings

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"countersign/channel"
	"countersign/channel/people"
	"countersign/store/scrub"
	"countersign/store/text"
)

// A Table is a file, or a table in one. As the type of a field, it receives a table
// whose keys the caller knows better.
type Table struct {
	file   string
	path   []string
	values map[string]any
	lines  map[string]int // by lower-case dotted path, for the whole file
	hider  *hider
	// entry, if set, ends the keys in lines that belong to the entry which [Table.Entry] has chosen.
	entry string
	// top holds the settings of the file's top level, once that is being decoded.
	top map[string]reflect.StructField
}

// Parse reads the content of the named file.
func Parse(file string, data []byte) (Table, error) {
	content, err := text.FromFile(data)
	if err != nil {
		return Table{}, fmt.Errorf("%s: %w", file, err)
	}
	t := Table{file: file}
	if err := toml.Unmarshal([]byte(content), &t.values); err != nil {
		return Table{}, syntaxError(file, content, err)
	}
	t.lines, t.hider = keyLines([]byte(content)), newHider(content, t.values)
	t.joinTables()
	return t, nil
}

// joinTables makes one table of [People.alice] and [people.bob]. Tables that share a key
// stay apart, and so are refused as given twice.
func (t Table) joinTables() {
	first := map[string]map[string]any{}
	for _, key := range t.Keys() {
		table, isTable := t.values[key].(map[string]any)
		earlier, seen := first[strings.ToLower(key)]
		switch {
		case !isTable:
		case !seen:
			first[strings.ToLower(key)] = table
		case !slices.ContainsFunc(slices.Collect(maps.Keys(table)), func(inner string) bool { return earlier[inner] != nil }):
			maps.Copy(earlier, table)
			delete(t.values, key)
		}
	}
}

// keyLines returns the line on which each key first appears, by its dotted path in lower case.
func keyLines(data []byte) map[string]int {
	lines := map[string]int{}
	var p unstable.Parser
	line, counted := 1, uint32(0) // keys come in the file's order
	entries, entry := map[string]int{}, ""
	note := func(prefix []string, n *unstable.Node) []string {
		path := slices.Clone(prefix)
		for key := n.Key(); key.Next(); {
			path = append(path, string(key.Node().Data))
			offset := max(counted, key.Node().Raw.Offset)
			line, counted = line+bytes.Count(data[counted:offset], []byte("\n")), offset
			for _, name := range []string{dotted(path), dotted(path) + entry} {
				lines[name] = cmp.Or(lines[name], line)
			}
		}
		return path
	}
	var noteValue func(prefix []string, n *unstable.Node)
	noteValue = func(prefix []string, n *unstable.Node) {
		path := note(prefix, n)
		if n.Value().Kind != unstable.InlineTable {
			return
		}
		for inner := n.Value().Children(); inner.Next(); {
			if inner.Node().Kind == unstable.KeyValue {
				noteValue(path, inner.Node())
			}
		}
	}
	var table []string
	for p.Reset(data); p.NextExpression(); {
		switch e := p.Expression(); e.Kind {
		case unstable.Table, unstable.ArrayTable:
			entry = ""
			if table = note(nil, e); e.Kind == unstable.ArrayTable {
				name := dotted(table)
				entry = entrySuffix(entries[name])
				entries[name]++
				lines[name+entry] = line
			}
		case unstable.KeyValue:
			noteValue(table, e)
		}
	}
	return lines
}

func entrySuffix(index int) string { return fmt.Sprintf("\x00%d", index) }

// Entry returns the table, with errors about the array of tables at key pointing to the lines of one entry.
func (t Table) Entry(key string, index int) Table {
	if suffix := entrySuffix(index); t.lines[dotted(t.pathTo(key))+suffix] > 0 {
		t.entry = suffix
	}
	return t
}

func dotted(path []string) string { return strings.ToLower(strings.Join(path, ".")) }

// Keys returns the table's keys as they are written, in the file's order.
func (t Table) Keys() []string {
	return slices.SortedFunc(maps.Keys(t.values), func(a, b string) int {
		return cmp.Or(cmp.Compare(t.line(a), t.line(b)), cmp.Compare(a, b))
	})
}

// Has reports whether the key, which may be dotted, is written in the table.
func (t Table) Has(key string) bool { return t.lines[dotted(t.pathTo(key))] > 0 }

// line returns the line of the key, or else of the nearest table around it, or 0.
func (t Table) line(key string) int {
	for path := strings.Split(dotted(t.pathTo(key)), "."); len(path) > 0; path = path[:len(path)-1] {
		if line := t.lines[dotted(path)+t.entry]; line > 0 {
			return line
		}
	}
	return 0
}

func (t Table) pathTo(key string) []string {
	if key == "" {
		return t.path
	}
	return append(slices.Clone(t.path), key)
}

// Errorf returns an error about a key, which may be dotted, or with "" about the table. The message
// continues a sentence that starts with the key, unless it starts with a colon.
func (t Table) Errorf(key, format string, args ...any) error {
	where := t.file
	if line := t.line(key); line > 0 {
		where = fmt.Sprintf("%s:%d", t.file, line)
	}
	message := fmt.Sprintf(format, args...)
	if !strings.HasPrefix(message, ":") {
		message = " " + message
	}
	return fmt.Errorf("%s: %s", where, t.hider.hide(strings.Join(t.pathTo(key), ".")+message))
}

// Blame gives an error from checking the table at key its place in the file. A
// [*channel.SettingError] names a key below that one.
func (t Table) Blame(key string, err error) error {
	var setting *channel.SettingError
	switch {
	case err == nil:
		return nil
	case errors.As(err, &setting):
		return t.Errorf(strings.TrimPrefix(key+"."+setting.Key, "."), "%s", setting.Reason)
	}
	return t.Errorf(key, ": %v", err)
}

// CheckNames puts the names that a key lists in lower case, and refuses any that is
// unknown or repeated.
func (t Table) CheckNames(key, noun string, names, known []string) error {
	var errs []error
	for i, name := range names {
		names[i] = strings.ToLower(strings.TrimSpace(name))
		noun := noun
		if noun == "person" && strings.HasPrefix(names[i], people.GroupPrefix) {
			noun = "group"
		}
		if group := people.GroupPrefix + names[i]; !slices.Contains(known, names[i]) && slices.Contains(known, group) {
			errs = append(errs, t.Errorf(key, "names the unknown %s %q; for the group, write %q", noun, name, group))
		} else if !slices.Contains(known, names[i]) {
			errs = append(errs, t.Errorf(key, "names the unknown %s %q; %s", noun, name, text.Suggest(name, known)))
		} else if slices.Contains(names[:i], names[i]) {
			errs = append(errs, t.Errorf(key, "names the %s %q twice; keep one", noun, name))
		}
	}
	return errors.Join(errs...)
}

const (
	// minTokenLength is below that of any token that a service hands out.
	minTokenLength = 16
	// minPieceLength is the shortest piece of a token that is hidden, as a message may shorten a value.
	minPieceLength = 8
)

var (
	tokenCharacters = regexp.MustCompile(`[\w+-]+`)
	ordinaryWord    = text.Pattern(`^(?:[A-Z]{0,19}|[A-Z]?[a-z]{1,19}(?:[A-Z][a-z]{2,19}){0,3})\d{0,15}$`)
	reference       = regexp.MustCompile(`^\s*(?i:env|file|secret):`)
	credentialKeys  = []string{"api_key", "token", "secret", "password"}
)

// A hider keeps what may be a credential out of the errors about one file, wherever in
// the file it was pasted. It never changes what is read.
type hider struct {
	// tokens are the file's words that look random, in lower case.
	tokens []string
	// values are those of keys that are named like a credential, longest first.
	values []string
}

func newHider(content string, values map[string]any) *hider {
	h := &hider{}
	for _, word := range tokenCharacters.FindAllString(content, -1) {
		if looksRandom(word) {
			h.tokens = append(h.tokens, strings.ToLower(word))
		}
	}
	h.collect(values)
	slices.SortFunc(h.values, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	return h
}

// looksRandom tells a token from a long name, which is made of ordinary words.
func looksRandom(word string) bool {
	parts := strings.FieldsFunc(word, func(r rune) bool { return r == '_' || r == '-' })
	return len(word) >= minTokenLength && slices.ContainsFunc(parts, func(part string) bool { return !ordinaryWord().MatchString(part) })
}

func (h *hider) collect(table map[string]any) {
	for key, value := range table {
		switch value := value.(type) {
		case map[string]any:
			h.collect(value)
		case string:
			if len(value) >= scrub.MinLength && !reference.MatchString(value) && text.Nearest(key, credentialKeys) != "" {
				h.values = append(h.values, value)
			}
		}
	}
}

// hide masks a message. A nil hider, that of an absent table, has nothing to mask.
func (h *hider) hide(message string) string {
	if h == nil {
		return message
	}
	for _, value := range h.values {
		message = strings.ReplaceAll(message, strconv.Quote(value), strconv.Quote(scrub.Mask))
	}
	return tokenCharacters.ReplaceAllStringFunc(message, func(word string) string {
		lower := strings.ToLower(word)
		if len(word) >= minPieceLength && slices.ContainsFunc(h.tokens, func(token string) bool { return strings.HasPrefix(token, lower) }) {
			return scrub.Mask
		}
		return word
	})
}
