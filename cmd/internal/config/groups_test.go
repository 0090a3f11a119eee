package config_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/cmd/internal/config"
)

// team has twelve lines. The members bob and carol are the group db.
const team = base + `telegram = 1
[people.bob]
telegram = 2
[people.carol]
telegram = 3
[groups.DB]
members = ["Bob", "carol"]
`

func loadTeam(t *testing.T, text, agent string) (*config.Config, error) {
	home := config.Home(t.TempDir())
	write(t, home.Path("agents/ops/agent.toml"), agent)
	write(t, home.ConfigFile(), team+text)
	return config.Load(home, plugins)
}

func TestAGroupStandsWherePeopleAreListed(t *testing.T) {
	c, err := loadTeam(t, `
[delivery]
notify = ["Group:db"]
[runbooks.vacuum]
command = ["true"]
people = ["group:Db"]
[[rules]]
tool = "runbook_vacuum"
rule = "approve:2"
approvers = "group:DB"
[[rules]]
tool = "file_write"
not_requester = true
`, "people = ['GROUP:db']\n[[rules]]\ntool = 'file_delete'\napprovers = ['group:db']")
	require.NoError(t, err)
	assert.Empty(t, c.Instance.UnmetRules(c.People))
	for _, p := range c.People {
		isMember := p.Name != "alice"
		assert.Equal(t, isMember, p.In(c.Rules[0].Approvers), p.Name)
		assert.Equal(t, isMember, p.In([]string{c.Delivery.Notify[0].Entry()}), p.Name)
		assert.Equal(t, isMember, c.Instance.Get("ops").Serves(p.Name), p.Name)
	}
	_, err = c.Names().Address("group:db")
	assert.ErrorContains(t, err, "goes to one chat")
}

func TestMistakesInGroupsNameTheirLine(t *testing.T) {
	const firstRule = "[[rules]]\ntool = 'file_write'\napprovers = 'bob'\n"
	for text, want := range map[string]string{
		"[groups.web]":                                                      ":13: groups.web has no members",
		"[groups.web]\nmembers = ['carl']":                                  `:14: groups.web.members names the unknown person "carl"; did you mean "carol"`,
		"[groups.web]\nmembers = 'group:db'":                                ":14: groups.web.members names a group",
		"[groups.web]\nmember = []":                                         `:14: groups.web.member is not a setting; did you mean "members"`,
		"[groups.'a b']\nmembers = []":                                      "cannot be a group's name",
		"[groups.db]\nmembers = []":                                         "groups.db is given twice",
		"[delivery]\nnotify = ['group:bd']":                                 `:14: delivery.notify names the unknown group "group:bd"`,
		"[channels.group]\nkind = 'terminal'":                               "channels.group",
		firstRule + "[[rules]]\ntool = 'file_read'\napprovers = 'group:bd'": `:18: rules.approvers names the unknown group "group:bd"`,
		firstRule + "[[rules]]\ntool = 'file_read'\napprovers = 'db'":       `"group:db"`,
		firstRule + "[[rules]]\ntool = 'file_read'":                         ":16: rules number 2 sets nothing",
	} {
		_, err := loadTeam(t, text, "")
		assert.ErrorContains(t, err, want, text)
	}
}

func TestRulesThatNobodyCanSatisfyAreFound(t *testing.T) {
	const others = "[people.dave]\n[groups.new]\nmembers = 'dave'\n[groups.none]\nmembers = []\n[groups.one]\nmembers = 'bob'\n"
	for _, each := range []struct{ rule, agent, want string }{
		{"approvers = 'group:none'", "", "names group:none, but there is no such person"},
		{"approvers = 'group:new'", "", "none of them has an account"},
		{"approvers = ['group:one', 'bob']\nrule = 'approve:2'", "", "it needs two, and only bob has an account"},
		{"approvers = 'group:one'", "policy.file_write = 'approve:2'", "it needs two"},
		{"rule = 'approve:2'", "", "it needs two, and only alice"},
		{"not_requester = true", "people = 'alice'", "only alice can approve, and nobody else may ask"},
		{"not_requester = true\napprovers = 'group:db'\nrule = 'approve:2'", "people = 'group:db'", "nobody else may ask"},
		{"not_requester = true", "", ""},
		{"not_requester = true\napprovers = 'group:db'", "people = 'group:db'", ""},
		{"approvers = 'group:none'\nrule = 'deny'", "", ""},
		{"approvers = 'group:none'\n[[rules]]\ntool = 'file_*'\napprovers = 'bob'", "", ""},
	} {
		c, err := loadTeam(t, others+"[[rules]]\ntool = 'file_write'\n"+each.rule, each.agent)
		require.NoError(t, err, each.rule)
		problems := strings.Join(c.Instance.UnmetRules(c.People), "\n")
		assert.Contains(t, problems, each.want, each.rule)
		assert.Equal(t, each.want == "", problems == "", each.rule)
	}
}

func TestLeavingAGroupCountsBesideAMistakeButJoiningDoesNot(t *testing.T) {
	c, err := loadTeam(t, "", "people = 'group:db'")
	require.NoError(t, err)
	write(t, c.Home.ConfigFile(), strings.Replace(team, `"Bob"`, `"alice"`, 1)+"[tasks]\nbudget_us = 3\n")
	reduced := c.WithRemovals()
	for _, p := range reduced.People {
		assert.Equal(t, p.Name == "carol", p.In([]string{"group:db"}), p.Name)
		assert.Equal(t, p.Name == "carol", reduced.Instance.Get("ops").Serves(p.Name), p.Name)
	}
	assert.True(t, c.Instance.Get("ops").Serves("bob"), "the settings that were in force are untouched")
}
