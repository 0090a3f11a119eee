package instance

import (
	"time"

	"countersign/store/text"
)

// A Locale is a person's language and time zone. Either may be empty.
type Locale struct {
	// Language is a tag such as "de" or "pt-BR".
	Language string
	Timezone string
}

// ZoneOf returns the person's time zone, or else the instance's.
func (s *Settings) ZoneOf(person string) *time.Location {
	if name := s.Locales[person].Timezone; name != "" {
		if zone, err := text.Zone(name); err == nil { // loading the settings has checked it
			return zone
		}
	}
	return s.Zone
}
