package browser

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"countersign/engine/instance"
	"countersign/engine/internal/weburl"
	"countersign/engine/module"
)

// Config is the [browser] table.
type Config struct {
	// Program is Chromium's own program. Empty means the system's.
	Program string `toml:"program"`
	// MaxOpen is how many browsers the agents may have together, and MemoryMB is for each.
	MaxOpen  int `toml:"max_open"`
	MemoryMB int `toml:"memory_mb"`
	// Idle is how long a browser stays open without a call.
	Idle time.Duration `toml:"idle"`
	// ReadOnly are the addresses to which a page may post, or open a WebSocket, without a card.
	ReadOnly []string `toml:"read_only"`
}

// DefaultConfig returns the defaults.
func DefaultConfig() Config { return Config{MaxOpen: 4, MemoryMB: 1024, Idle: 5 * time.Minute} }

func configOf(s *instance.Settings) Config { return instance.Table[Config](s.Tables) }

// NewConfig implements [module.Configurable].
func (Module) NewConfig() (string, any) { return "browser", new(DefaultConfig()) }

// CheckConfig implements [module.Configurable].
func (Module) CheckConfig(c module.ConfigContext) error {
	config := instance.Table[Config](c.Tables)
	var errs []error
	if config.Program != "" && !path.IsAbs(config.Program) {
		errs = append(errs, c.File.Errorf("browser.program", `must be an absolute path, such as "/usr/lib/chromium/chromium"`))
	}
	if config.MaxOpen < 1 || config.MaxOpen > 64 {
		errs = append(errs, c.File.Errorf("browser.max_open", "must be from 1 to 64"))
	}
	if config.MemoryMB < 256 || config.MemoryMB > 1<<16 {
		errs = append(errs, c.File.Errorf("browser.memory_mb", "must be from 256 to %d", 1<<16))
	}
	if config.Idle < time.Second || config.Idle > keptForCard {
		errs = append(errs, c.File.Errorf("browser.idle", `must be from "1s" to "1h"`))
	}
	for _, entry := range config.ReadOnly {
		if _, err := parseReadOnly(entry); err != nil {
			errs = append(errs, c.File.Errorf("browser.read_only", "has %q: %v", entry, err))
		}
	}
	return errors.Join(errs...)
}

// parseReadOnly takes a WebSocket's scheme for that of its site.
func parseReadOnly(entry string) (weburl.Address, error) {
	if rest, isSocket := strings.CutPrefix(entry, "ws"); isSocket {
		entry = "http" + rest
	}
	pattern, err := weburl.Parse(entry)
	if err != nil {
		return pattern, err
	}
	if _, err := path.Match(pattern.URL.Path, ""); err != nil || pattern.URL.Path == "" || strings.ContainsAny(entry, "?#") {
		return pattern, fmt.Errorf("it needs a path and no query, like %q, in which * may stand for one part", pattern.Origin()+"/api/query")
	}
	return pattern, nil
}

// declaresReadOnly refuses a path with dots or empty parts, which a server could take for another.
func (c Config) declaresReadOnly(to weburl.Address) bool {
	asked := to.URL.Path
	if clean := path.Clean(asked); asked != clean && asked != clean+"/" || strings.ContainsAny(asked, `;\%`) {
		return false
	}
	return slices.ContainsFunc(c.ReadOnly, func(entry string) bool {
		pattern, err := parseReadOnly(entry)
		if err != nil || pattern.Origin() != to.Origin() {
			return false
		}
		matches, _ := path.Match(pattern.URL.Path, asked) // the pattern has been checked
		return matches
	})
}
