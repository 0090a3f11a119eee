package config

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/pelletier/go-toml/v2"

	"countersign/store"
	"countersign/store/text"
)

const editLockWait = 15 * time.Second

// Edit changes a home's countersign.toml, which may not exist yet, and returns the new
// settings. The file is written as UTF-8, and keeps CRLF line ends, its mode, its owner and
// any link to it. Nothing is written unless the settings were valid before and are valid
// afterwards. Edits by several processes take turns.
func Edit(ctx context.Context, home Home, plugins Plugins, change func(*Editor) error) (*Config, error) {
	lock, err := lockForEdit(ctx, home)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	var before []byte
	if _, err = Load(home, plugins); err == nil {
		before, err = os.ReadFile(home.ConfigFile())
	}
	if err != nil && !errors.Is(err, ErrNoConfig) {
		return nil, err
	}
	original, err := text.FromFile(before)
	if err != nil {
		return nil, err
	}
	editor := &Editor{home: home, plugins: plugins, text: original}
	if err := change(editor); err != nil {
		return nil, err
	}
	c, err := editor.Config()
	if err != nil {
		return nil, err
	}
	if editor.text == original {
		return c, nil
	}
	after := editor.text
	if bytes.Contains(before, []byte("\r\n")) || bytes.Contains(before, []byte("\r\x00\n")) { // the second is UTF-16
		after = strings.ReplaceAll(after, "\n", "\r\n")
	}
	if err := replaceFile(home.ConfigFile(), before, []byte(after)); err != nil {
		return nil, fmt.Errorf("write %s: %w", home.ConfigFile(), err)
	}
	return c, nil
}

func lockForEdit(ctx context.Context, home Home) (io.Closer, error) {
	if err := os.MkdirAll(string(home), 0o700); err != nil {
		return nil, err
	}
	lock, err := store.LockWithin(ctx, home.Path(".edit.lock"), editLockWait)
	if errors.Is(err, store.ErrLocked) {
		err = errors.New("another command is changing the settings; try again when it has finished")
	}
	return lock, err
}

func replaceFile(path string, before, after []byte) error {
	if len(after) > maxConfigBytes {
		return fmt.Errorf("it would grow past %d KiB; shorten it first", maxConfigBytes>>10)
	}
	if now, _ := os.ReadFile(path); !bytes.Equal(now, before) { // an absent file reads as empty
		return errors.New("something else has just changed it; try again")
	}
	if before == nil {
		return store.WriteFile(path, after)
	}
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	old, err := os.Stat(path)
	if err != nil {
		return err
	}
	if err := store.WriteFile(path, after); err != nil {
		return err
	}
	if owner, known := old.Sys().(*syscall.Stat_t); known {
		// Only root can give a file away, and only root's edit would lock the service out.
		_ = os.Chown(path, int(owner.Uid), int(owner.Gid))
	}
	return os.Chmod(path, old.Mode().Perm())
}

// An Editor is the text of countersign.toml while it is being changed. A change touches only
// its own keys, keeps every comment, and is refused unless the text then means the same
// as before but for that change. Keys match in any letter case. Copies are independent.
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

// Config returns the settings that the text now holds, or what is wrong with them.
func (e *Editor) Config() (*Config, error) { return Parse(e.home, e.text, e.plugins) }

// Add gives a table keys that it lacks. A new table goes at the end, below the comment.
func (e *Editor) Add(table []string, comment string, entries ...Entry) error {
	want, err := meaning(e.text)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		want = append(want, fact{slices.Concat(table, strings.Split(entry.Key, ".")), describe(entry.Value)})
	}
	return e.accept(insert(e.text, table, comment, entries), table, want)
}

// Remove takes out a key, or a table with all that is in it.
func (e *Editor) Remove(path ...string) error {
	want, err := meaning(e.text)
	if err != nil {
		return err
	}
	return e.accept(cut(e.text, path), path, slices.DeleteFunc(want, func(f fact) bool { return within(f.path, path) }))
}

// Set is [Editor.Add] for one key that the table may have already.
func (e *Editor) Set(table []string, key string, value any) error {
	next := *e
	if err := next.Remove(append(slices.Clone(table), key)...); err != nil {
		return err
	}
	if err := next.Add(table, "", Entry{key, value}); err != nil {
		return err
	}
	*e = next
	return nil
}

// accept takes the edited text if it holds exactly the wanted facts.
func (e *Editor) accept(text string, path []string, want []fact) error {
	got, err := meaning(text)
	if err != nil || !slices.Equal(digest(got), digest(want)) {
		return fmt.Errorf("%s cannot be changed safely as %s has it, so nothing was changed; edit it by hand", dotted(path), e.home.ConfigFile())
	}
	e.text = text
	return nil
}

// A fact is a key and its value. A table is a fact with an empty value.
type fact struct {
	path  []string
	value string
}

func describe(value any) string {
	// The parser gives every list as a []any.
	return strings.Replace(fmt.Sprintf("%#v", value), "[]string{", "[]interface {}{", 1)
}

// meaning parses a TOML text into its facts.
func meaning(text string) ([]fact, error) {
	var root map[string]any
	if err := toml.Unmarshal([]byte(text), &root); err != nil {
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

// digest returns the keys and values in a form that can be compared. It leaves out tables,
// because a table without a header appears and disappears with its keys.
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
	case []string:
		items := make([]string, len(v))
		for i, item := range v {
			items[i] = literal(item)
		}
		return "[" + strings.Join(items, ", ") + "]"
	case float64:
		if text := fmt.Sprint(v); !strings.ContainsAny(text, ".e") {
			return text + ".0"
		}
	}
	return fmt.Sprint(value)
}
