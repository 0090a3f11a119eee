package text_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"countersign/store/text"
)

// oddZones change their clocks at midnight, just before it, by half an hour, by two hours or by a whole day.
var oddZones = []string{
	"America/Santiago", "America/Havana", "America/Nuuk", "America/Asuncion", "America/Sao_Paulo", "America/St_Johns", "America/New_York",
	"Atlantic/Azores", "Asia/Beirut", "Asia/Tehran", "Africa/Cairo", "Africa/Casablanca", "Europe/Berlin", "Europe/Dublin",
	"Australia/Lord_Howe", "Antarctica/Troll", "Pacific/Chatham", "Pacific/Apia",
}

// watchClock finds the answer of Clock.After by looking at the zone's clock every minute.
func watchClock(c text.Clock, after time.Time) time.Time {
	// ordinal grows by one each time that the clock passes c.
	ordinal := func(t time.Time) int64 {
		shown := time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute()-int(c), 0, 0, time.UTC)
		return shown.Unix() / (24 * 60 * 60)
	}
	var passed int64
	for t := after.Add(-3 * time.Hour); ; t = t.Add(time.Minute) {
		if ordinal(t) > passed && t.After(after) {
			return t
		}
		passed = max(passed, ordinal(t))
	}
}

func TestClockComesWhenAWatcherSeesItInAnyZone(t *testing.T) {
	random := rand.New(rand.NewPCG(2027, 9))
	for _, name := range oddZones {
		zone, err := text.Zone(name)
		require.NoError(t, err)
		for day := time.Date(2010, 1, 1, 0, 0, 0, 0, time.UTC); day.Year() < 2040; day = day.Add(24 * time.Hour) {
			_, before := day.In(zone).Zone()
			if _, after := day.Add(24 * time.Hour).In(zone).Zone(); before == after {
				continue
			}
			for _, c := range []text.Clock{0, 30, 23*60 + 30, text.Clock(random.IntN(4 * 60)), text.Clock(random.IntN(24 * 60))} {
				from := day.Add(time.Duration(random.IntN(48*60)-18*60) * time.Minute).In(zone)
				require.Equal(t, watchClock(c, from).String(), c.After(from).String(), "minute %d after %s in %s", c, from, name)
			}
		}
	}
}
