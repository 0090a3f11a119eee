package provider

import (
	"time"

	"countersign/store/text"
	"countersign/taskboard/calendar"
)

const (
	// settling is how long after the close a bar may still change, by the closing auction or a delayed feed.
	settling = 30 * time.Minute

	// Prices that are not stored until the next close are asked for again within these bounds.
	soonestRetry = 15 * time.Minute
	latestRetry  = 6 * time.Hour
)

// A Listing says where and in what a symbol is traded. What the provider does not say is empty.
type Listing struct {
	Currency string
	// Calendar names a built-in one, and Zone is an IANA name.
	Calendar, Zone string
}

// calendarOf gives the built-in calendar that an exchange keeps to, by its market identifier code.
var calendarOf = map[string]string{
	"XNYS": "NYSE", "XASE": "NYSE", "ARCX": "NYSE", "BATS": "NYSE", "XNAS": "NYSE", "XNGS": "NYSE", "XNMS": "NYSE", "XNCM": "NYSE",
	"XETR": "XETR", "XLON": "LSE",
}

// A market knows when a listing's days begin and end.
type market struct {
	// calendar is nil for an exchange whose hours are not known.
	calendar *calendar.Calendar
	// Without a known zone, a day begins in the first zone on earth and ends in the last.
	begins, ends *time.Location
}

func (l Listing) market() market {
	if c, known := calendar.BuiltIn(l.Calendar); known {
		return market{c, c.Zone, c.Zone}
	}
	if zone, err := text.Zone(l.Zone); l.Zone != "" && err == nil {
		return market{begins: zone, ends: zone}
	}
	return market{begins: time.FixedZone("", 14*60*60), ends: time.FixedZone("", -12*60*60)}
}

// session returns a day's hours, if they are known.
func (m market) session(day calendar.Date) (_ calendar.Session, known bool) {
	if m.calendar == nil {
		return calendar.Session{}, false
	}
	s, err := m.calendar.Session(day)
	return s, err == nil
}

func (m market) isClosedOn(day calendar.Date) bool {
	s, known := m.session(day)
	return known && s.Closed()
}

// finalAt returns from when a day's bar cannot change any more.
func (m market) finalAt(day calendar.Date) time.Time {
	if s, known := m.session(day); known && !s.Closed() {
		return s.Close.Add(settling)
	}
	return text.FirstInstantAt((day + 1).UTC(), m.ends).Add(settling)
}

// nextTradingDay returns the first day after this one on which there may be trading.
func (m market) nextTradingDay(day calendar.Date) calendar.Date {
	for day++; m.isClosedOn(day); day++ { // a calendar ends, and so does this
	}
	return day
}

// CloseOf returns the time that a day's close describes. Where the hours are not known, that is the
// start of the day, so that the price never passes for newer than it is.
func (l Listing) CloseOf(day string) time.Time {
	m := l.market()
	if s, known := m.session(dateOf(day)); known && !s.Closed() {
		return s.Close
	}
	return text.FirstInstantAt(dateOf(day).UTC(), m.begins)
}

// nextCloseAfter returns when to ask again for the close that follows a day. If that is overdue,
// each wait is as long as the delay so far, so that a late provider does not use up the quota.
func (l Listing) nextCloseAfter(day string, now time.Time) time.Time {
	if day == "" {
		return now.Add(soonestRetry)
	}
	m := l.market()
	due := m.finalAt(m.nextTradingDay(dateOf(day)))
	if due.After(now) {
		return due
	}
	return now.Add(min(max(now.Sub(due), soonestRetry), latestRetry))
}
