package text

import (
	"fmt"
	"strings"
	"time"
	"unicode"

	"countersign/store/refusal"
)

// A Clock is a time of day, as minutes after midnight.
type Clock int

// UnmarshalText reads "08:00".
func (c *Clock) UnmarshalText(text []byte) error {
	t, err := time.Parse("15:04", strings.TrimSpace(string(text)))
	if err != nil {
		return refusal.Errorf("%q is not a time of day; write it like 08:00 or 22:30", Line(string(text), 20))
	}
	*c = clockOf(t)
	return nil
}

// MarshalText writes what UnmarshalText reads.
func (c Clock) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "%02d:%02d", c/60, c%60), nil }

func clockOf(t time.Time) Clock { return Clock(t.Hour()*60 + t.Minute()) }

// On returns when c comes on the day that is that many days after t's, in t's zone. Where the clocks skip
// c, that is the end of the gap. Where they repeat it, it is the first time.
func (c Clock) On(t time.Time, days int) time.Time {
	return FirstInstantAt(time.Date(t.Year(), t.Month(), t.Day()+days, 0, int(c), 0, 0, time.UTC), t.Location())
}

// After returns when c next comes after t. See [Clock.On].
func (c Clock) After(t time.Time) time.Time {
	for days := 0; ; days++ {
		if next := c.On(t, days); next.After(t) {
			return next
		}
	}
}

// Hours is a stretch of each day, which may cross midnight. The zero value is none.
type Hours struct{ From, Until Clock }

// UnmarshalText reads "22:00-07:00".
func (h *Hours) UnmarshalText(text []byte) error {
	from, until, _ := strings.Cut(strings.ReplaceAll(string(text), "–", "-"), "-")
	if h.From.UnmarshalText([]byte(from)) != nil || h.Until.UnmarshalText([]byte(until)) != nil || h.From == h.Until {
		return refusal.Errorf("%q is not a stretch of the day; write it like 22:00-07:00", Line(string(text), 30))
	}
	return nil
}

// Contains reports whether t's clock is within the hours.
func (h Hours) Contains(t time.Time) bool {
	now := clockOf(t)
	if h.From <= h.Until {
		return h.From <= now && now < h.Until
	}
	return h.From <= now || now < h.Until
}

// WallClock returns what t's clock shows, labelled as UTC, where every day has each of its hours once.
// Calendar arithmetic is safe on the result, and [FirstInstantAt] leads back.
func WallClock(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// FirstInstantAt returns when the zone's clocks first show the wall time, or jump past it.
// Use it in place of [time.Date], which can answer a skipped time with one on the day before.
func FirstInstantAt(wall time.Time, zone *time.Location) time.Time {
	// No zone is a day away from UTC, so these see the offsets before and after any change.
	offsetOf := func(t time.Time) time.Duration { return WallClock(t.In(zone)).Sub(t) }
	byOld := wall.Add(-offsetOf(wall.Add(-24 * time.Hour))).In(zone)
	byNew := wall.Add(-offsetOf(wall.Add(24 * time.Hour))).In(zone)
	switch {
	case WallClock(byOld).Equal(wall):
		return byOld
	case WallClock(byNew).Equal(wall):
		return byNew
	}
	endOfGap, _ := byOld.ZoneBounds()
	return endOfGap
}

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
