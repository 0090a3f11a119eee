package config_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	"countersign/cmd/internal/config"
	"countersign/store/scrub"
)

func withKey(reference string) string { return fmt.Sprintf("model.api_key = %q\n", reference) + base }

func TestCredentialsAreReadAndMasked(t *testing.T) {
	home, user := config.Home(t.TempDir()), t.TempDir()
	t.Setenv("HOME", user)
	t.Setenv("MODEL_KEY", "from-env\n")
	t.Chdir(t.TempDir())
	write(t, "keys/model", "from-the-working-directory")
	write(t, home.Path("keys/model"), "\ufefffrom-home\r\n")
	write(t, user+"/key", "from-user")
	for reference, want := range map[string]string{
		"env:MODEL_KEY": "from-env", "ENV: MODEL_KEY": "from-env", "file:keys/model": "from-home",
		"file:~/key": "from-user", "file:" + user + "/key": "from-user", "123:literal": "123:literal",
	} {
		c, err := config.Parse(home, withKey(reference), plugins)
		require.NoError(t, err)
		secrets := scrub.New()
		require.NoError(t, c.Resolve(secrets))
		assert.Equal(t, want, string(c.Model.APIKey))
		assert.Equal(t, "[secret] [secret]", secrets.Scrub(want+" 123456:literal"))
	}
}

func TestWrongReferences(t *testing.T) {
	home := config.Home(t.TempDir())
	t.Setenv("EMPTY_KEY", "")
	t.Setenv("MODEL_KEY", "hunter2")
	write(t, home.Path("two"), "hunter2\nhunter2")
	write(t, home.Path("dotenv"), "MODEL_KEY=hunter2")
	write(t, home.Path("quoted"), `"hunter2"`)
	for reference, want := range map[string]string{
		"env:EMPTY_KEY": "EMPTY_KEY is not set or empty", "env:sk-hunter2": "not by the credential",
		"file:absent": home.Path("absent") + " does not exist", "file:": "must be followed by the path", "file:.": "regular file",
		"file:two": "several lines", "file:dotenv": "credential alone", "file:quoted": "credential alone",
		"$MODEL_KEY": `"env:NAME"`, "${MODEL_KEY}": `"env:NAME"`, "MODEL_KEY": `"env:NAME"`, "env.MODEL_KEY": `"env:NAME"`,
	} {
		c, err := config.Parse(home, withKey(reference), plugins)
		require.NoError(t, err, "loading reads no credential")
		err = c.Resolve(scrub.New())
		require.ErrorContains(t, err, "countersign.toml:1: model.api_key: ", reference)
		assert.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestNoErrorHoldsACredentialWhereverItIsPasted(t *testing.T) {
	const core = "q7Zk2LmP9xRt"
	shapes := []string{"sk-or-v1-@4VbN8sWd" + strings.Repeat("0f3a", 20), "123456789:AA@-4VbN8sWd_x", "gsk_@4VbN8sWd", "@4VbN8sWd==", "-@_4VbN8sWd"}
	tables := []string{"", "[model]", "[channels.rocketchat]", "[people.alice]", "[policy]", "[approvals]", "[delivery]"}
	lines := []string{`@`, `"@" = 1`, `[@]`, `["@"]`, `token = @`, `token = "@`, `token: @`, `token "@"`, `token = “@”`, `token = "@" x`,
		`tokn = "@"`, `token = ["@"]`, "token = '@'\ntoken = '@'", `api_key = "env:@"`, `api_key = "file:@"`}
	for _, key := range strings.Fields("timezone default_agent profile kind role telegram file_write channels expire_after notify") {
		lines = append(lines, key+` = "@"`)
	}
	home, refused := config.Home(t.TempDir()), 0
	for _, shape := range shapes {
		for _, table := range tables {
			for _, line := range lines {
				line = strings.ReplaceAll(line, "@", strings.ReplaceAll(shape, "@", core))
				text := "\n[model]\nname = 'm'\n[channels.telegram]\ntoken = 't'\n"
				if !strings.Contains(text, table+"\n") {
					text += table + "\n"
				}
				c, err := config.Parse(home, strings.Replace(text, table+"\n", table+"\n"+line+"\n", 1), plugins)
				if err == nil {
					err = c.Resolve(scrub.New())
				}
				if err != nil {
					refused++
					assert.NotContains(t, strings.ToLower(err.Error()), strings.ToLower(core[:6]), "%s %s", table, line)
				}
			}
		}
	}
	assert.Equal(t, len(shapes)*len(tables)*len(lines), refused)
}

type nestedSettings struct {
	channel.Settings `toml:"-"`
	Proxy            struct {
		Password channel.Secret `toml:"password"`
	} `toml:"proxy"`
	Spares []channel.Secret          `toml:"spares"`
	Rooms  map[string]channel.Secret `toml:"rooms"`
}

func (*nestedSettings) Check() error { return nil }

func TestAnAdaptersCredentialsAreReadAtAnyDepth(t *testing.T) {
	t.Setenv("FIRST", "value-one")
	t.Setenv("SECOND", "value-two")
	nested := config.Plugins{Kinds: []channel.Kind{{Name: "nested", Settings: func() channel.Settings { return new(nestedSettings) }}}}
	c, err := config.Parse(config.Home(t.TempDir()), `model.name = "vendor/model"
[channels.nested]
proxy.password = "env:FIRST"
spares = ["env:SECOND"]
rooms = { ops = "value-three", dev = "env:UNSET" }
`, nested)
	require.NoError(t, err)
	secrets := scrub.New()
	assert.ErrorContains(t, c.Resolve(secrets), "channels.nested.rooms.dev")
	got := c.Channels[0].Settings.(*nestedSettings)
	assert.Equal(t, []channel.Secret{"value-one", "value-two", "value-three"}, []channel.Secret{got.Proxy.Password, got.Spares[0], got.Rooms["ops"]})
	assert.Equal(t, "[secret] [secret] [secret]", secrets.Scrub("value-one value-two value-three"))
	assert.NotContains(t, fmt.Sprintf("%v %+v %#v", got, got, got), "value-")
}
