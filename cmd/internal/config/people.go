package config

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/language"

	"countersign/channel/people"
	"countersign/engine/instance"
	"countersign/engine/settings"
	"countersign/store/text"
)

func (c *Config) readPeople() error {
	var tables map[string]settings.Table
	if err := c.PeopleTables.Decode(&tables); err != nil {
		return err
	}
	var errs []error
	for _, name := range c.PeopleTables.Keys() {
		errs = append(errs, c.readPerson(strings.ToLower(name), tables[name]))
	}
	return errors.Join(errs...)
}

func (c *Config) readPerson(name string, table settings.Table) error {
	if err := people.CheckName(name); err != nil {
		return table.Blame("", err)
	}
	person := people.Person{Name: name, Role: people.Member, Accounts: map[string]string{}}
	rest, err := table.Take("role", &person.Role)
	var quiet text.Hours
	rest, quietErr := rest.Take("quiet_hours", &quiet)
	if quiet != (text.Hours{}) {
		if c.Delivery.QuietHours == nil {
			c.Delivery.QuietHours = map[string]text.Hours{}
		}
		c.Delivery.QuietHours[name] = quiet
	}
	rest, localeErr := c.readLocale(name, rest)
	var accounts map[string]string
	if err := errors.Join(err, quietErr, localeErr, rest.Decode(&accounts)); err != nil {
		return err
	}
	var errs []error
	for _, key := range rest.Keys() {
		id := strings.TrimSpace(accounts[key])
		errs = append(errs, c.checkAccount(table, key, id))
		person.Accounts[strings.ToLower(key)] = id
	}
	c.People = append(c.People, person)
	return errors.Join(errs...)
}

// readLocale takes a person's language and time zone out of their table.
func (c *Config) readLocale(name string, table settings.Table) (settings.Table, error) {
	var locale instance.Locale
	rest, languageErr := table.Take("language", &locale.Language)
	rest, zoneErr := rest.Take("timezone", &locale.Timezone)
	if err := errors.Join(languageErr, zoneErr); err != nil || locale == (instance.Locale{}) {
		return rest, err
	}
	if locale.Language != "" {
		tag, err := language.Parse(strings.TrimSpace(locale.Language))
		if err != nil {
			return rest, table.Errorf("language", `is not a language code; write it like "de" or "pt-BR"`)
		}
		locale.Language = tag.String()
	}
	if locale.Timezone != "" {
		zone, err := text.Zone(locale.Timezone)
		if err != nil {
			return rest, table.Blame("timezone", err)
		}
		locale.Timezone = zone.String()
		if c.Delivery.Zones == nil {
			c.Delivery.Zones = map[string]*time.Location{}
		}
		c.Delivery.Zones[name] = zone
	}
	if c.locales == nil {
		c.locales = map[string]instance.Locale{}
	}
	c.locales[name] = locale
	return rest, nil
}

func (c *Config) checkAccount(table settings.Table, key, id string) error {
	name := strings.ToLower(key)
	i := slices.IndexFunc(c.Channels, func(ch Channel) bool { return ch.Name == name })
	if i < 0 {
		if err := table.Misplaced(key); err != nil {
			return err
		}
		known := append([]string{"role", "quiet_hours", "language", "timezone"}, c.channelNames()...)
		return table.Errorf(key, "names no channel that has a [channels.NAME] table; %s", text.Suggest(name, known))
	}
	if id == "" {
		return table.Errorf(key, "is empty; give the account's id, or remove the line")
	}
	if check := c.Channels[i].Kind.CheckAccount; check != nil {
		if err := check(id); err != nil {
			return table.Blame(key, err)
		}
	}
	for _, other := range c.People {
		if other.Accounts[name] == id {
			return table.Errorf(key, "is also the account of %s; an account belongs to one person", other.Name)
		}
	}
	return nil
}

func (c *Config) personNames() []string {
	var names []string
	for _, p := range c.People {
		names = append(names, p.Name)
	}
	return names
}

// WithRemovals returns c without the people, accounts, approver roles and memberships that countersign.toml no
// longer lists. The service uses it when it refuses the file, so that a mistake elsewhere does not let
// a removed person keep their rights. It adds nothing. What cannot be read stays as it
// is, and so does everything if the file's people include no approver, as in a file that was cut short.
func (c *Config) WithRemovals() *Config {
	source, err := c.sourceInFile()
	if err != nil {
		return c
	}
	listed, err := c.peopleIn(source)
	if err != nil {
		listed = c.People
	}
	if !slices.ContainsFunc(listed, func(p people.Person) bool { return p.Role == people.Approver }) {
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
	reduced.keepMembers(source)
	return &reduced
}

func (c *Config) sourceInFile() (settings.Table, error) {
	text, err := readConfigFile(c.Home)
	if err != nil {
		return settings.Table{}, err
	}
	return settings.Parse(c.Home.ConfigFile(), []byte(text))
}

// peopleIn reads the table [people] and nothing else.
func (c *Config) peopleIn(source settings.Table) ([]people.Person, error) {
	file := &Config{source: source, Channels: c.Channels}
	if _, err := source.Take("people", &file.PeopleTables); err != nil {
		return nil, err
	}
	err := file.readPeople()
	return file.People, err
}
