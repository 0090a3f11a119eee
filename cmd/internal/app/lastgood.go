package app

import (
	"cmp"
	"encoding/json"
	"errors"

	"countersign/approvals"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/cmd/internal/config"
	"countersign/engine/agent"
	"countersign/engine/instance"
	"countersign/engine/module"
	"countersign/store"
	"countersign/store/text"
)

// A lastGoodConfig is the part of the settings that the CLI needs. The service stores it, so that
// commands still work while the files are invalid. Its JSON names must not change.
type lastGoodConfig struct {
	Zone      string           `json:"Zone"`
	Approvals approvals.Config `json:"Approvals"`
	Delivery  relay.Config     `json:"Delivery"`
	// Instance has the fields of [instance.Settings], and the table of each [module.LastGood].
	Instance json.RawMessage `json:"Roster"`
}

func (a *App) saveLastGood(tx *store.Tx, c *config.Config) error {
	stored, settings := lastGoodConfig{Zone: c.Instance.Zone.String(), Approvals: c.Approvals, Delivery: c.Delivery}, *c.Instance
	stored.Approvals.Zone, settings.Zone, settings.Agents = nil, nil, nil
	for _, each := range c.Instance.Agents {
		settings.Agents = append(settings.Agents, &agent.Agent{ID: each.ID, Dir: each.Dir, Settings: each.Settings, Draft: each.Draft})
	}
	tables := map[string]any{}
	for i, m := range module.Each[module.Configurable](a.Modules) {
		if kept, is := m.(module.LastGood); is {
			tables[kept.StoredAs()] = settings.Tables[i]
		}
	}
	var err error
	if stored.Instance, err = text.JoinJSON(settings, tables); err != nil {
		return err
	}
	encoded, err := json.Marshal(stored)
	if err != nil {
		return err
	}
	return tx.Exec(`INSERT OR REPLACE INTO settings_in_force VALUES (1, ?, '', '')`, tx.ScrubValues(string(encoded)))
}

func (a *App) decodeInstance(stored json.RawMessage) (*instance.Settings, error) {
	var settings instance.Settings
	var fields map[string]json.RawMessage
	if err := cmp.Or(json.Unmarshal(stored, &settings), json.Unmarshal(stored, &fields)); err != nil {
		return nil, err
	}
	for _, m := range module.Each[module.Configurable](a.Modules) {
		_, table := m.NewConfig()
		if kept, is := m.(module.LastGood); is && fields[kept.StoredAs()] != nil {
			if err := json.Unmarshal(fields[kept.StoredAs()], table); err != nil {
				return nil, err
			}
		}
		settings.Tables = append(settings.Tables, table)
	}
	return &settings, nil
}

// Refusal returns why the service refused the home's files as they are now, if it did.
// Only the service can tell that a credential is missing.
func Refusal(q store.Querier, home config.Home) error {
	cause, refused, err := store.Maybe(q, store.Column[string], `SELECT cause FROM settings_in_force WHERE refused = ?`, fingerprint(q, home))
	if refused {
		return errors.New(cause)
	}
	return err
}

// UseLastGood puts in force what the running service last took. That has neither
// credentials nor channels' settings, and its people are the database's.
func (a *App) UseLastGood(home config.Home) error {
	stored, err := store.One(a.DB, func(c *lastGoodConfig) []any { return []any{store.JSON(c)} }, `SELECT outline FROM settings_in_force`)
	if err != nil {
		return err
	}
	settings, err := a.decodeInstance(stored.Instance)
	if err != nil {
		return err
	}
	if settings.Zone, err = text.Zone(stored.Zone); err != nil {
		return err
	}
	everyone, err := people.All(a.DB)
	if err != nil {
		return err
	}
	stored.Approvals.Zone = settings.Zone
	a.Use(&config.Config{Home: home, People: everyone, Instance: settings, File: config.File{Approvals: stored.Approvals, Delivery: stored.Delivery}})
	return nil
}
