// Package provider gets quotes, daily prices, earnings dates and fundamentals from Twelve Data or Alpha Vantage.
//
// Answers are stored, and requests are counted against the plan's quota before they are made. The key goes
// to the configured address only. An error is in our own words and never quotes the provider, whose
// messages can hold the key. Apart from a [Profile], all that comes back is checked numbers, dates and codes.
//
// This package is not part of the promised API and may change.
package provider

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"countersign/channel"
)

// The providers.
const (
	TwelveData   = "twelvedata"
	AlphaVantage = "alphavantage"
)

const (
	mostPerMinute = 10_000
	mostPerDay    = 1_000_000
)

// Config is the [market_data] table. Without a provider, there are no prices.
type Config struct {
	Provider string         `toml:"provider"`
	APIKey   channel.Secret `toml:"api_key"`
	// URL replaces the provider's address.
	URL string `toml:"url"`
	// The plan's quota. Nil means that of the free plan, and 0 for the day means none.
	RequestsPerMinute *int `toml:"requests_per_minute"`
	RequestsPerDay    *int `toml:"requests_per_day"`
	// FullHistory asks Alpha Vantage for more than 100 days, which only its paid plans give.
	FullHistory bool `toml:"full_history"`

	// transport, if set, stands in for the network.
	transport http.RoundTripper
}

// Through returns the settings with a transport in place of the network, for tests on fake time.
func (c Config) Through(transport http.RoundTripper) Config {
	c.transport = transport
	return c
}

// A service is what differs between the providers.
type service struct {
	api
	name, url         string
	perMinute, perDay int
	// spreads means that it refuses a burst, so a minute's requests must be spread over the minute.
	spreads bool
	// symbols says how it writes them.
	symbols string
}

func (c Config) service() service {
	if c.Provider == AlphaVantage {
		return service{
			api: alphaVantage{}, name: "Alpha Vantage", url: "https://www.alphavantage.co", perMinute: 30, perDay: 25, spreads: true,
			symbols: "IBM, BRK-B, TSCO.LON or SAP.DEX",
		}
	}
	return service{
		api: twelveData{}, name: "Twelve Data", url: "https://api.twelvedata.com", perMinute: 8, perDay: 800,
		symbols: "AAPL, BRK.B, VOD:LSE, SAP:XETR or EUR/USD",
	}
}

// IsSet reports whether a provider is named.
func (c Config) IsSet() bool { return c.Provider != "" }

// Name returns the provider's name as people write it.
func (c Config) Name() string { return c.service().name }

// SymbolExamples shows how the provider writes symbols.
func (c Config) SymbolExamples() string { return c.service().symbols }

// PerMinute returns the quota for a minute.
func (c Config) PerMinute() int { return *cmp.Or(c.RequestsPerMinute, new(c.service().perMinute)) }

// PerDay returns the quota for a day in UTC, or 0 if there is none.
func (c Config) PerDay() int { return *cmp.Or(c.RequestsPerDay, new(c.service().perDay)) }

// spacing is the least time between two requests.
func (c Config) spacing() time.Duration {
	if !c.service().spreads {
		return 0
	}
	return time.Minute / time.Duration(c.PerMinute())
}

// Address returns where requests go.
func (c Config) Address() string {
	return strings.TrimSuffix(strings.TrimRight(cmp.Or(c.URL, c.service().url), "/"), "/query")
}

// account tells apart whose quota is used, without revealing the key.
func (c Config) account() string {
	sum := sha256.Sum256([]byte(c.Provider + " " + c.Address() + " " + string(c.APIKey)))
	return fmt.Sprintf("%x", sum[:8])
}

// Validate returns a [*channel.SettingError] for what is wrong. It quotes no value, as a mistaken one may hold the key.
func (c Config) Validate() error {
	switch {
	case c == Config{}:
		return nil
	case c.Provider != TwelveData && c.Provider != AlphaVantage:
		return wrong("provider", `must be "twelvedata" or "alphavantage"; without the table [market_data], there are no prices`)
	case c.APIKey == "":
		return wrong("api_key", fmt.Sprintf(`is missing; give your key for %s, such as "secret:%s"`, c.Name(), c.Provider))
	case c.PerMinute() < 1 || c.PerMinute() > mostPerMinute:
		return wrong("requests_per_minute", fmt.Sprintf("must be from 1 to %d", mostPerMinute))
	case c.PerDay() < 0 || c.PerDay() > mostPerDay:
		return wrong("requests_per_day", fmt.Sprintf("must be from 1 to %d, or 0 if your plan has no daily quota", mostPerDay))
	case c.FullHistory && c.Provider != AlphaVantage:
		return wrong("full_history", `is only for provider = "alphavantage"; remove it`)
	}
	switch u, err := url.Parse(c.Address()); {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return wrong("url", fmt.Sprintf("must be an https address; remove it to use %s", c.service().url))
	case u.User != nil || strings.ContainsAny(c.URL, "?#"):
		return wrong("url", "must have no user, password, query or fragment; put the key in api_key")
	case u.Scheme == "http" && !isNearby(u.Hostname()):
		return wrong("url", "must start with https://, as the key goes there; http is only for localhost and private IP addresses")
	}
	return nil
}

func isNearby(host string) bool {
	ip, _ := netip.ParseAddr(host) // a name gives the zero address, which is neither
	return host == "localhost" || ip.IsLoopback() || ip.IsPrivate()
}

func wrong(key, reason string) error { return &channel.SettingError{Key: key, Reason: reason} }
