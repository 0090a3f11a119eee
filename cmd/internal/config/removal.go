package config

import (
	"maps"
	"slices"

	"countersign/channel/people"
)

// WithRemovals returns c without the people, accounts and approver roles that the home's
// countersign.toml no longer gives. It is for settings that are refused as a whole: a mistake
// elsewhere, such as a rule that still names someone, must not keep them in. It adds nothing,
// and returns c itself if the file's people cannot be read.
func (c *Config) WithRemovals(plugins Plugins) *Config {
	text, err := readConfigFile(c.Home)
	if err != nil {
		return c
	}
	file, _ := parseTables(c.Home, text, plugins) // the caller has reported what is wrong
	if file == nil || !file.peopleRead {
		return c
	}
	reduced := *c
	reduced.People = nil
	for _, p := range c.People {
		i := slices.IndexFunc(file.People, func(listed people.Person) bool { return listed.Name == p.Name })
		if i < 0 {
			continue
		}
		if file.People[i].Role != people.Approver {
			p.Role = people.Member
		}
		p.Accounts = maps.Clone(p.Accounts)
		maps.DeleteFunc(p.Accounts, func(channel, account string) bool { return file.People[i].Accounts[channel] != account })
		reduced.People = append(reduced.People, p)
	}
	return &reduced
}
