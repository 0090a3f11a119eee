package config_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"countersign/channel/people"
	"countersign/cmd/internal/config"
)

func edit(t *testing.T, home config.Home, change func(*config.Editor) error) (*config.Config, string) {
	t.Helper()
	c, err := config.Edit(t.Context(), home, plugins, change)
	require.NoError(t, err)
	data, err := os.ReadFile(home.ConfigFile())
	require.NoError(t, err)
	return c, string(data)
}

func addPerson(name string) func(*config.Editor) error {
	return func(d *config.Editor) error { return d.Set([]string{"people", name}, "role", "member") }
}

func TestEditsWorkOnEveryWayToWriteATable(t *testing.T) {
	const channels = "model.name = 'm' # name\nchannels.telegram.token = 'env:TOKEN'\n"
	for name, text := range map[string]string{
		"headers":  "[people.alice] # one\n# two\nrole = 'approver' # three\ntelegram = 1\n\n[people.bob]\ntelegram = 2",
		"spaced":   "  [ People . \"Alice\" ]\n  ROLE = 'approver'\n  Telegram = 1\n[People.bob]\ntelegram = 2\n",
		"dotted":   "people.alice.role = 'approver' # one\npeople.bob.telegram = 2\npeople.alice.telegram = 1\n",
		"in table": "[people]\nalice.role = 'approver'\nalice.telegram = 1\nbob = { telegram = 2 } # one\n[policy]\n",
		"inline":   "people = { bob = {telegram = 2}, alice = { role = 'approver', telegram = 1 } } # one\n",
		"tall":     "people = { # one\n alice = { # two\n  role = 'approver', # three\n  telegram = 1 # four\n }, # five\n bob.telegram = 2,\n}\n",
		"string":   "[people.alice]\nrole = '''\napprover'''\ntelegram = 1\n[people.bob]\ntelegram = 2\n[model.extra]\nx = '''\n[people.alice]\n'''\n",
	} {
		for newline, written := range map[string]string{"\n": "\n", "\r\n": "\r\n", "\r": "\n"} {
			t.Run(fmt.Sprintf("%s %q", name, newline), func(t *testing.T) {
				home := config.Home(t.TempDir())
				write(t, home.ConfigFile(), strings.ReplaceAll(channels+text, "\n", newline))

				c, _ := edit(t, home, func(d *config.Editor) error {
					require.NoError(t, d.Set([]string{"people", "bob"}, "role", "approver"))
					require.NoError(t, d.Remove("people", "alice", "telegram"))
					return addPerson("zoë.b")(d)
				})
				assert.ElementsMatch(t, []people.Person{
					{Name: "alice", Role: people.Approver, Accounts: map[string]string{}},
					{Name: "bob", Role: people.Approver, Accounts: map[string]string{"telegram": "2"}},
					{Name: "zoë.b", Role: people.Member, Accounts: map[string]string{}},
				}, c.People)
				c, after := edit(t, home, func(d *config.Editor) error { return d.Remove("people", "alice") })

				assert.ElementsMatch(t, []string{"bob", "zoë.b"}, c.Names().People)
				comment := regexp.MustCompile(`# \w+`)
				assert.Equal(t, comment.FindAllString(channels+text, -1), comment.FindAllString(after, -1))
				assert.Contains(t, after, "'env:TOKEN'")
				assert.NotRegexp(t, `[\r\n]`, strings.ReplaceAll(after, written, ""))
			})
		}
	}
}

func TestEditKeepsLinkModeAndLineEnds(t *testing.T) {
	encode := func(text string) string {
		encoded, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		require.NoError(t, err)
		return encoded
	}
	for _, encode := range []func(string) string{encode, func(text string) string { return "\uFEFF" + text }} {
		home, target := config.Home(t.TempDir()), filepath.Join(t.TempDir(), "real.toml")
		write(t, target, encode(strings.ReplaceAll(base, "\n", "\r\n")))
		require.NoError(t, os.Chmod(target, 0o640))
		require.NoError(t, os.Symlink(target, home.ConfigFile()))

		_, after := edit(t, home, addPerson("bob"))

		assert.Equal(t, strings.ReplaceAll(base+"\n[people.bob]\nrole = \"member\"\n", "\n", "\r\n"), after)
		_, err := os.Readlink(home.ConfigFile())
		require.NoError(t, err)
		info, err := os.Stat(target)
		require.NoError(t, err)
		assert.EqualValues(t, 0o640, info.Mode().Perm())
	}
}

func TestARefusedEditChangesNothing(t *testing.T) {
	home := config.Home(t.TempDir())
	for want, change := range map[string]func(*config.Editor) error{
		"by hand": func(d *config.Editor) error {
			return d.Add([]string{"people", "alice"}, "", config.Entry{Key: "role", Value: "member"})
		},
		"name":         func(d *config.Editor) error { return d.Remove("model") },
		"just changed": func(d *config.Editor) error { write(t, home.ConfigFile(), base); return addPerson("bob")(d) },
	} {
		before := base
		if want == "just changed" {
			before += "# earlier\n"
		}
		write(t, home.ConfigFile(), before)
		_, err := config.Edit(t.Context(), home, plugins, change)
		assert.ErrorContains(t, err, want)
		after, err := os.ReadFile(home.ConfigFile())
		require.NoError(t, err)
		assert.Equal(t, base, string(after))
	}
}

func TestEditsAtOnceAreAllKept(t *testing.T) {
	home := config.Home(t.TempDir())
	write(t, home.ConfigFile(), base)
	var editors sync.WaitGroup
	for i := range 8 {
		editors.Go(func() {
			_, err := config.Edit(t.Context(), home, plugins, addPerson(fmt.Sprint("p", i)))
			assert.NoError(t, err)
		})
	}
	editors.Wait()
	c, err := config.Load(home, plugins)
	require.NoError(t, err)
	assert.Len(t, c.People, 9)
}
