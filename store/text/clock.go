package text

import (
	"fmt"
	"strings"
	"time"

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

// On returns when c comes on the day that is that many days after t's, in t's zone. It comes once a day: a time
// that the clocks skip at the end of the gap, and one that they repeat the first time.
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
