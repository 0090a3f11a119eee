package config

import (
	"maps"
	"slices"

	"countersign/channel/people"
	"countersign/engine/settings"
)

// WithRemovals returns c without the people, accounts and approver roles that the home's
// countersign.toml no longer gives. It is for settings that are refused as a whole: a mistake
// elsewhere, such as a rule that still names someone, must not keep them in. It adds nothing,
// and returns c itself if the file's people cannot be read or include no approver, as in a
// file that was cut short.
func (c *Config) WithRemovals() *Config {
	listed, err := c.peopleInFile()
	if err != nil || !slices.ContainsFunc(listed, func(p people.Person) bool { return p.Role == people.Approver }) {
		return c
	}
	reduced := *c
	reduced.People = nil
	for _, p := range c.People {
		i := slices.IndexFunc(listed, func(other people.Person) bool { return other.Name == p.Name })
		if i < 0 {
			continue
		}
		if listed[i].Role != people.Approver {
			p.Role = people.Member
		}
		p.Accounts = maps.Clone(p.Accounts)
		maps.DeleteFunc(p.Accounts, func(channel, account string) bool { return listed[i].Accounts[channel] != account })
		reduced.People = append(reduced.People, p)
	}
	return &reduced
}

// peopleInFile reads the table [people] and nothing else.
func (c *Config) peopleInFile() ([]people.Person, error) {
	text, err := readConfigFile(c.Home)
	if err != nil {
		return nil, err
	}
	source, err := settings.Parse(c.Home.ConfigFile(), []byte(text))
	if err != nil {
		return nil, err
	}
	file := &Config{source: source, Channels: c.Channels}
	if _, err := source.Take("people", &file.PeopleTables); err != nil {
		return nil, err
	}
	err = file.readPeople()
	return file.People, err
}
