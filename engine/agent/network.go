package agent

import "countersign/engine/model"

// Network is an agent's [network] table: three ways for data to leave the machine, each set by itself.
type Network struct {
	// Search allows web_search.
	Search bool `toml:"search"`
	// DataCollection replaces that of the [model] table unless it is empty.
	DataCollection string `toml:"data_collection"`
	// Sandbox gives commands and scripts a network.
	Sandbox bool `toml:"sandbox"`
}

// DefaultNetwork returns the defaults.
func DefaultNetwork() Network { return Network{Search: true} }

// Check returns a [*channel.SettingError] for what is wrong.
func (n Network) Check() error { return model.CheckDataCollection(n.DataCollection) }
