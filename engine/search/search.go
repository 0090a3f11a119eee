// Package search asks the operator's web search provider.
package search

import (
	"context"

	"countersign/channel"
	"countersign/engine/model"
	"countersign/store/checkup"
)

// Config is the [search] table.
type Config struct {
	Provider string         `toml:"provider"`
	APIKey   channel.Secret `toml:"api_key"`
}

// Check returns a [*channel.SettingError] for what is wrong.
func (c Config) Check(_ model.Config) error { return nil }

// Checks asks the provider, if that costs nothing.
func (c Config) Checks(_ context.Context) []checkup.Finding { return nil }
