package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// An Editor is the text of countersign.toml while it is being changed. A change touches only
// its own keys, keeps every comment, and is refused unless the text then means the same
// as before but for that change. Keys match in any letter case. A copy is a draft of its own.
type Editor struct {
	home    Home
	plugins Plugins
	text    string
}

// An Entry is a key, which may be dotted, and its string, boolean or number.
type Entry struct {
	Key   string
	Value any
}

// Config returns the settings that the draft stands for, or what is wrong with them.
func (d *Editor) Config() (*Config, error) { return Parse(d.home, d.text, d.plugins) }

// Add gives a table keys that it lacks. A new table goes at the end, below the comment.
func (d *Editor) Add(table []string, comment string, entries ...Entry) error {
	want, err := meaning(d.text)
	if err != nil {
		return err
	}
	for _, e := range entries {
		want = append(want, fact{slices.Concat(table, strings.Split(e.Key, ".")), describe(e.Value)})
	}
	return d.accept(insert(d.text, table, comment, entries), table, want)
}

// Remove takes out a key, or a table with all that is in it.
func (d *Editor) Remove(path ...string) error {
	want, err := meaning(d.text)
	if err != nil {
		return err
	}
	return d.accept(cut(d.text, path), path, slices.DeleteFunc(want, func(f fact) bool { return within(f.path, path) }))
}

// Set is [Editor.Add] for one key that the table may have already.
func (d *Editor) Set(table []string, key string, value any) error {
	next := *d
	if err := next.Remove(append(slices.Clone(table), key)...); err != nil {
		return err
	}
	if err := next.Add(table, "", Entry{key, value}); err != nil {
		return err
	}
	*d = next
	return nil
}

func (d *Editor) accept(text string, path []string, want []fact) error {
	got, err := meaning(text)
	if err != nil || !slices.Equal(digest(got), digest(want)) {
		return fmt.Errorf("%s cannot be changed safely as %s has it, so nothing was changed; edit it by hand", dotted(path), d.home.ConfigFile())
	}
	d.text = text
	return nil
}

// A fact is a key and its value, or with no value, a table.
type fact struct {
	path  []string
	value string
}

func describe(value any) string { return fmt.Sprintf("%#v", value) }

func meaning(text string) ([]fact, error) {
	var root map[string]any
	if err := toml.Unmarshal([]byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)), &root); err != nil {
		return nil, err
	}
	var facts []fact
	var walk func(prefix []string, table map[string]any)
	walk = func(prefix []string, table map[string]any) {
		for key, value := range table {
			f := fact{path: append(slices.Clone(prefix), key)}
			if inner, isTable := value.(map[string]any); isTable {
				walk(f.path, inner)
			} else {
				f.value = describe(value)
			}
			facts = append(facts, f)
		}
	}
	walk(nil, root)
	return facts, nil
}

// digest leaves tables out, as one that only its keys imply comes and goes with them.
func digest(facts []fact) []string {
	var lines []string
	for _, f := range facts {
		if f.value != "" {
			lines = append(lines, strings.ToLower(dotted(f.path))+"="+f.value)
		}
	}
	slices.Sort(lines)
	return lines
}

func within(path, prefix []string) bool {
	return len(path) >= len(prefix) && slices.EqualFunc(path[:len(prefix)], prefix, strings.EqualFold)
}

var bareKey = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

func dotted(path []string) string {
	parts := slices.Clone(path)
	for i, part := range parts {
		if !bareKey.MatchString(part) {
			parts[i] = literal(part)
		}
	}
	return strings.Join(parts, ".")
}

func literal(value any) string {
	switch v := value.(type) {
	case string:
		var quoted strings.Builder
		for _, r := range v {
			switch {
			case r == '"' || r == '\\':
				quoted.WriteString(`\` + string(r))
			case r < ' ' || r == 0x7f:
				fmt.Fprintf(&quoted, `\u%04X`, r)
			default:
				quoted.WriteRune(r)
			}
		}
		return `"` + quoted.String() + `"`
	case float64:
		if text := fmt.Sprint(v); !strings.ContainsAny(text, ".e") {
			return text + ".0"
		}
	}
	return fmt.Sprint(value)
}
