// Package liveness tells the outside whether the service is working: systemd, a heartbeat
// monitor, and people after a crash or a jump of the clock.
//
// It has no table. What must outlast the process is in the audit, and the time at which
// the service was last alive is that of a file.
package liveness

import (
	"net/url"
	"time"

	"countersign/channel"
)

// Config is the [heartbeat] table.
type Config struct {
	// URL is a secret, as whoever knows it can hide that the service has died.
	URL   channel.Secret `toml:"url"`
	Every time.Duration  `toml:"every"`
}

// DefaultConfig returns the defaults.
func DefaultConfig() Config { return Config{Every: time.Minute} }

// Check refuses impossible values.
func (c Config) Check() error {
	if c.Every < time.Second || c.Every > 24*time.Hour {
		return &channel.SettingError{Key: "every", Reason: `must be from "1s" to "1d"; set it below the monitor's period`}
	}
	return nil
}

// CheckURL refuses a resolved URL that cannot be pinged, without showing it.
func (c Config) CheckURL() error {
	if u, err := url.Parse(string(c.URL)); c.URL != "" && (err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https") {
		return &channel.SettingError{Key: "heartbeat.url", Reason: "must be an address that starts with https:// or http://; copy the monitor's whole ping URL"}
	}
	return nil
}
