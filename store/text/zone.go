package text

import (
	"strings"
	"time"
	"unicode"

	"countersign/store/refusal"
)

// Zone returns the time zone with that IANA name, which may be typed in any letter case.
func Zone(name string) (*time.Location, error) {
	name = strings.ReplaceAll(strings.TrimSpace(name), " ", "_")
	titled := []rune(strings.ToLower(name))
	for i, r := range titled {
		if i == 0 || strings.ContainsRune("/_-", titled[i-1]) {
			titled[i] = unicode.ToUpper(r)
		}
	}
	for _, spelling := range []string{name, string(titled), strings.ToUpper(name)} {
		if zone, err := time.LoadLocation(spelling); err == nil && name != "" {
			return zone, nil
		}
	}
	return nil, refusal.Errorf("%q is not a time zone; use a name such as Europe/Berlin, America/New_York or UTC", Line(name, 60))
}
