package app

import (
	"encoding/json"
	"errors"

	"countersign/approvals"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/cmd/internal/config"
	"countersign/engine/agent"
	"countersign/store"
	"countersign/store/text"
)

// A lastGoodConfig is as much of the settings as the CLI needs, so that it can go on working
// beside a service that has kept its last good ones.
type lastGoodConfig struct {
	Zone      string
	Approvals approvals.Config
	Delivery  relay.Config
	Registry  agent.Registry `json:"Roster"`
}

func saveOutline(tx *store.Tx, c *config.Config) error {
	o := lastGoodConfig{Zone: c.Registry.Zone.String(), Approvals: c.Approvals, Delivery: c.Delivery, Registry: *c.Registry}
	o.Approvals.Zone, o.Registry.Zone, o.Registry.Agents = nil, nil, nil
	for _, a := range c.Registry.Agents {
		o.Registry.Agents = append(o.Registry.Agents, &agent.Agent{ID: a.ID, Dir: a.Dir, Settings: a.Settings, Draft: a.Draft})
	}
	encoded, err := json.Marshal(o)
	return errors.Join(err, tx.Exec(`INSERT OR REPLACE INTO settings_in_force VALUES (1, ?, '', '')`, tx.ScrubValues(string(encoded))))
}

func saveRefusal(tx *store.Tx, fingerprint, cause string) error {
	return tx.Exec(`UPDATE settings_in_force SET refused = ?, cause = ?`, fingerprint, cause)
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
	o, err := store.One(a.DB, func(o *lastGoodConfig) []any { return []any{store.JSON(o)} }, `SELECT outline FROM settings_in_force`)
	if err != nil {
		return err
	}
	if o.Registry.Zone, err = text.Zone(o.Zone); err != nil {
		return err
	}
	everyone, err := people.All(a.DB)
	if err != nil {
		return err
	}
	o.Approvals.Zone = o.Registry.Zone
	a.Use(&config.Config{Home: home, People: everyone, Registry: &o.Registry, File: config.File{Approvals: o.Approvals, Delivery: o.Delivery}})
	return nil
}
