package report

import (
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"countersign/store/scrub"
	"countersign/store/text"
)

const (
	maxFileBytes = 1 << 20
	maxAgents    = 200
	leftOut      = "(left out)"
)

var (
	// plainKeys hold names, and never a credential.
	plainKeys = strings.Fields("timezone default_agent name model summary_model fallback fallbacks kind role listen channels tools provider")
	// plainValue is a duration, a time of day or a policy.
	plainValue = regexp.MustCompile(`^(?:(?:\d{1,4}[smhd])+|\d\d:\d\d|auto|approve|approve:2|deny|off)$`)
	// tokenLike is a word that may be a credential in the wrong place.
	tokenLike = regexp.MustCompile(`[A-Za-z0-9]{20}|[0-9]{9}`)
	// privatePath matches the keys whose values may be secret, whatever their type.
	privatePath = regexp.MustCompile(`(?i)^people\.|\.(?:env|headers)\.|(?:token|key|secret|password|passphrase|pin|id)$`)
	reference   = regexp.MustCompile(`^\s*(?i:env|file|secret):`)
)

// readSettings lists the settings in a home's files. Each value that it leaves out is added to hidden.
func readSettings(home string, hidden *scrub.Scrubber) (lines []string) {
	names := []string{"countersign.toml"}
	agents, _ := os.ReadDir(filepath.Join(home, "agents")) // doctor tells of a folder that cannot be read
	for _, entry := range agents[:min(len(agents), maxAgents)] {
		names = append(names, filepath.Join("agents", entry.Name(), "agent.toml"))
	}
	for _, name := range names {
		var table map[string]any
		text, err := text.ReadFile(filepath.Join(home, name), maxFileBytes)
		if err != nil || toml.Unmarshal([]byte(text), &table) != nil {
			lines = append(lines, "# "+name+" is missing, unreadable or not TOML")
			continue
		}
		lines = append(append(lines, "# "+name), flatten("", table, hidden)...)
	}
	return lines
}

func flatten(path string, value any, hidden *scrub.Scrubber) (lines []string) {
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			shown := key
			if tokenLike.MatchString(key) {
				hidden.Add(key)
				shown = leftOut
			}
			lines = append(lines, flatten(strings.TrimPrefix(path+"."+shown, "."), value[key], hidden)...)
		}
		return lines
	case []any:
		for _, item := range value {
			lines = append(lines, flatten(path, item, hidden)...)
		}
		return lines
	case string:
		return []string{path + " = " + showText(path, value, hidden)}
	}
	if privatePath.MatchString(path) || strings.HasSuffix(path, ".command") {
		value = leftOut
	}
	return []string{fmt.Sprint(path, " = ", value)}
}

func showText(path, text string, hidden *scrub.Scrubber) string {
	key := path[strings.LastIndexByte(path, '.')+1:]
	if scheme := reference.FindString(text); scheme != "" {
		return scheme + leftOut
	}
	if key == "role" || !privatePath.MatchString(path) {
		if u, err := url.Parse(text); err == nil && u.Host != "" && strings.HasSuffix(key, "url") {
			// Any other part of an address can be the credential.
			if origin := u.Scheme + "://" + u.Host; origin != strings.TrimSuffix(text, "/") {
				password, _ := u.User.Password()
				hidden.Add(text, u.Path, u.RawQuery, u.User.Username(), password)
				return origin + "/" + leftOut
			}
			return text
		}
		if plainValue.MatchString(text) || slices.Contains(plainKeys, key) && !tokenLike.MatchString(text) {
			return strconv.Quote(text)
		}
	}
	hidden.Add(text)
	return leftOut
}
