package settings_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"countersign/channel"
	"countersign/engine/settings"
)

type server struct {
	Host  string        `toml:"host"`
	Token string        `toml:"token"`
	Wait  time.Duration `toml:"wait"`
}

type sample struct {
	Name   string                   `toml:"name"`
	Count  int                      `toml:"count"`
	Rate   *float64                 `toml:"rate"`
	Quiet  bool                     `toml:"quiet"`
	Tags   []string                 `toml:"tags"`
	Server server                   `toml:"server"`
	Waits  map[string]time.Duration `toml:"waits"`
}

func read(text string) (sample, error) {
	s := sample{Count: 4}
	table, err := settings.Parse("f.toml", []byte(text))
	if err == nil {
		err = table.Decode(&s)
	}
	return s, err
}

func TestEverySpellingReadsTheSame(t *testing.T) {
	const plain = "name = \"42\"\nrate = 2.0\nquiet = true\ntags = [\"é\"]\n[server]\nwait = \"36h\"\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	require.NoError(t, err)
	want := sample{Name: "42", Count: 4, Rate: new(2.0), Quiet: true, Tags: []string{"é"}, Server: server{Wait: 36 * time.Hour}}
	for name, text := range map[string]string{
		"plain":       plain,
		"CRLF":        strings.ReplaceAll(plain, "\n", "\r\n"),
		"BOM":         "\ufeff" + plain,
		"UTF-16":      utf16,
		"letter case": strings.NewReplacer("name", "NAME", "server", "Server", "wait", "Wait").Replace(plain),
		"short forms": "name = 42\nrate = 2\nquiet = true\ntags = 'é'\nserver = { wait = '1d 12h' }",
	} {
		got, err := read(text)
		require.NoError(t, err, name)
		assert.Equal(t, want, got, name)
	}
}

func TestMistakesNameFileLineKeyAndFix(t *testing.T) {
	for text, want := range map[string]string{
		`nmae = "a"`:                           `2: nmae is not a setting; did you mean "name"?`,
		`host = "a"`:                           `2: host is not a setting here; move it under [server]`,
		"[server]\nquiet = true":               `3: server.quiet is not a setting of this table; move it above the first [table]`,
		"[waits]\nquiet = true":                `3: waits.quiet is not a setting of this table; move it above the first [table]`,
		"server = {\nhots = 1 }":               `3: server.hots is not a setting; did you mean "host"?`,
		`count = "3"`:                          `2: count must be a whole number, without quotes`,
		`count = 1.5`:                          `2: count must be a whole number`,
		`rate = nan`:                           `2: rate must be a number`,
		`quiet = "no"`:                         `2: quiet must be true or false`,
		`name = 1.10`:                          `2: name must be text in quotes`,
		`server.wait = 5`:                      `2: server.wait must be a duration in quotes`,
		`server.wait = "5"`:                    `2: server.wait: "5" is not a duration`,
		`[[server]]`:                           `2: server must be a table; write [server]`,
		"name = 'a'\nname = 'b'":               `3: name is given twice`,
		"[server]\n[server]":                   `3: [server] is given twice`,
		"name = 'a'\nName = 'b'":               `2: name is given twice, in different letter case`,
		`name = bob`:                           `2: name is not valid TOML; put the value in double quotes`,
		`name = “bob”`:                         `2: name is not valid TOML; replace the curly quotes`,
		`name: bob`:                            `2: name is not valid TOML; write = instead of :`,
		`name =`:                               `2: name is not valid TOML; give it a value`,
		"name\u00a0= 'a'":                      `2: this line is not valid TOML; it holds an invisible character`,
		`name = "C:\data"`:                     `2: name is not valid TOML; a backslash needs 'single quotes'`,
		"name = \"bob\ncount = 1":              `2: name is not valid TOML; close every quote`,
		`quiet = True`:                         `2: quiet is not valid TOML; write true or false`,
		`rate = 0,5`:                           `2: rate is not valid TOML; write a number like`,
		"```toml":                              `2: this line is not valid TOML; remove the Markdown fence`,
		"Server.host = 'a'\nserver.host = 'b'": `2: server is given twice, in different letter case`,
		`// note`:                              `2: this line is not valid TOML; start a comment with #`,
		`[server`:                              `2: [server] is not valid TOML`,
		`tags = [a, b]`:                        `2: tags is not valid TOML; write a list like`,
		"tags = ['a',\n'b'\n\ncount = 1\n":     `2: tags is not valid TOML; write a list like`,
		"name = '''\na\n'''\ncuont = 1\n\n":    `5: cuont is not a setting`,
	} {
		for _, lineEnd := range []string{"\n", "\r\n"} {
			_, err := read(strings.ReplaceAll("\ufeff# A comment.\n"+text, "\n", lineEnd))
			assert.ErrorContains(t, err, "f.toml:"+want, text)
		}
	}
}

func TestEveryMistakeIsReportedInOrder(t *testing.T) {
	_, err := read("quiet = 1\ncount = true\n")
	assert.EqualError(t, err, "f.toml:1: quiet must be true or false, without quotes\nf.toml:2: count must be a whole number, without quotes")
}

func TestOnlyCredentialsAreMasked(t *testing.T) {
	for text, want := range map[string]string{
		`waits.a = "q7Zk2LmP9xRt4VbN8sWd"`:    `waits.a: "[secret]" is not`,
		`waits.tokn = "hunter2"`:              `waits.tokn: "[secret]" is not`,
		`waits.a = "OPENROUTER_API_KEY_2"`:    `"OPENROUTER_API_KEY_2" is not`,
		`waits.a = "claude-haiku-4-20251001"`: `"claude-haiku-4-20251001" is not`,
		`maxContextTokensAllowed = 1`:         `maxContextTokensAllowed is not`,
	} {
		_, err := read(text)
		assert.ErrorContains(t, err, want)
	}
}

func TestTakeBlameAndCheckNames(t *testing.T) {
	table, err := settings.Parse("f.toml", []byte("Kind = 'a'\nlist = []\n[server]\nhost = ''\n"))
	require.NoError(t, err)
	var kind string
	rest, err := table.Take("kind", &kind)
	require.NoError(t, err)
	assert.Equal(t, "a", kind)
	assert.Equal(t, []string{"list", "server"}, rest.Keys())

	assert.NoError(t, table.Blame("server", nil))
	assert.EqualError(t, table.Blame("list", errors.New("wrong")), "f.toml:2: list: wrong")
	assert.EqualError(t, table.Blame("server", &channel.SettingError{Key: "host", Reason: "is empty"}), "f.toml:4: server.host is empty")
	assert.EqualError(t, table.Blame("server", &channel.SettingError{Key: "port", Reason: "is missing"}), "f.toml:3: server.port is missing")

	names := []string{" Alice", "bbo", "ALICE"}
	assert.EqualError(t, table.CheckNames("list", "person", names, []string{"alice", "bob"}),
		`f.toml:2: list names the unknown person "bbo"; did you mean "bob"?`+"\n"+`f.toml:2: list names the person "ALICE" twice; keep one`)
	assert.Equal(t, "alice", names[0])

	twice, err := settings.Parse("f.toml", []byte("kind = 'a'\nKIND = 'b'\n"))
	require.NoError(t, err)
	_, err = twice.Take("kind", &kind)
	assert.ErrorContains(t, err, "is given twice")
}

func TestMisnamed(t *testing.T) {
	for name, refused := range map[string]bool{
		"agent.toml.txt": true, "agents.toml": true, "agnet.toml": true, "agent.yaml": true, "config.toml": true,
		"agent.toml.bak": false, "agent.toml~": false, ".agent.toml.swp": false, "pyproject.toml": false, "notes.txt": false, "AGENT.md": false,
	} {
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
		entries, err := os.ReadDir(dir)
		require.NoError(t, err)
		assert.Equal(t, refused, settings.Misnamed(dir, entries, "agent.toml") != nil, name)
	}
}
