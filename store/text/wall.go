package text

import "time"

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
