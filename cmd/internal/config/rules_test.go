package config_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/cmd/internal/config"
	"countersign/store/text"
)

func TestQuietHoursAreReadByPerson(t *testing.T) {
	c, err := parse(t, base+`quiet_hours = "22:00-07:00"`)
	require.NoError(t, err)
	assert.Equal(t, map[string]text.Hours{"alice": {From: 22 * 60, Until: 7 * 60}}, c.Delivery.QuietHours)
	_, err = parse(t, base+`quiet_hours = "night"`)
	assert.ErrorContains(t, err, `countersign.toml:6: people.alice.quiet_hours: "night" is not a stretch of the day`)
}

func TestRulesAreRead(t *testing.T) {
	c, err := parse(t, base+"[[rules]]\ntool = 'file_*'\npath = 'a/**'\nrule = 'Approve'\napprovers = 'Alice'\nexpire_after = '2h'")
	require.NoError(t, err)
	assert.Equal(t, []approvals.Condition{
		{Tool: "file_*", Path: []string{"a/**"}, Rule: approvals.Approve, Approvers: []string{"alice"}, ExpireAfter: 2 * time.Hour},
	}, c.Rules)
}

func TestRulesThatCannotWorkAreErrors(t *testing.T) {
	for rule, want := range map[string]string{
		`rule = "deny"`:                                                           "needs tool",
		`tool = "file_wirte", rule = "deny"`:                                      "file_write",
		`tool = "file_write"`:                                                     "sets nothing",
		`tool = "file_write", rule = "never"`:                                     "is not a policy",
		`tool = "file_write", rule = "deny", paths = "a"`:                         "paths",
		`tool = "file_write", rule = "deny", path = []`:                           "empty list",
		`tool = "file_write", rule = "deny", path = "../a"`:                       "leaves the workspace",
		`tool = "file_write", rule = "deny", path = "a/"`:                         "ends in /",
		`tool = "file_write", rule = "deny", host = "a"`:                          "only the web, browser and remote tools",
		`tool = "file_write", approvers = "alcie"`:                                "alice",
		`tool = "file_write", expire_after = "-1h"`:                               "expire_after",
		`tool = "file_write", rule = "approve:2", approvers = ["alice", "Alice"]`: "names one",
		`tool = "http_request", rule = "deny", path = "a"`:                        "only the tools that read or save a workspace file",
		`tool = "web_fetch", rule = "deny", host = "https://a.test"`:              "a scheme",
		`tool = "web_fetch", rule = "deny", host = "a.test b.test"`:               "a space",
		`tool = "http_request", rule = "deny", method = "*"`:                      "not one word",
		`tool = "web_fetch", rule = "auto", command = "ls"`:                       "only the tool shell",
		`tool = "shell", rule = "auto", command = "ls | wc"`:                      "not one simple command",
		`tool = "shell", rule = "auto", command = []`:                             "empty list of commands",
		`tool = "shell", rule = "auto", network = true`:                           "only a rule with a command",
	} {
		_, err := parse(t, "rules = [{"+rule+"}]\n"+base)
		assert.ErrorContains(t, err, want, rule)
	}
}

func TestAPersonsLanguageAndZoneAreRead(t *testing.T) {
	home := config.Home(t.TempDir())
	write(t, home.ConfigFile(), base+"language = 'PT_br'\ntimezone = 'america/sao paulo'")
	c, err := config.Load(home, plugins)
	require.NoError(t, err)
	assert.Equal(t, "pt-BR", c.Instance.Locales["alice"].Language)
	assert.Equal(t, "America/Sao_Paulo", c.Instance.ZoneOf("alice").String())
	assert.Equal(t, "America/Sao_Paulo", c.Delivery.Zones["alice"].String())
	_, err = parse(t, base+"language = 'Portuguese'")
	assert.ErrorContains(t, err, `countersign.toml:6: people.alice.language is not a language code; write it like "de"`)
	_, err = parse(t, base+"timezone = 'Brazil time'")
	assert.ErrorContains(t, err, `people.alice.timezone: "Brazil_time" is not a time zone`)
}
