// Package calendar says when an exchange or an office is open.
//
// [BuiltIn] has NYSE, XETR and LSE. The package engine/calendars finds those by name too, and
// also reads the operator's calendar files. A calendar answers only for the days that it covers,
// and returns a [*RangeError] for any other.
//
// This package is not part of the promised API and may change.
package calendar

import (
	"fmt"
	"strings"
	"time"

	"countersign/store/refusal"
	"countersign/store/text"
)

// EndOfDay is the closing time of a calendar that is open until midnight.
const EndOfDay text.Clock = 24 * 60

// A Calendar is a weekly pattern with its exceptions. It must not be changed once it is in use.
type Calendar struct {
	Name string
	// Path is the file that it was read from, or "" if it is built in.
	Path string
	Zone *time.Location
	// First and Last are the days that it covers. First is zero for a file, which has no first day.
	First, Last Date
	// Weekdays is true at each [time.Weekday] on which it usually opens.
	Weekdays [7]bool
	// Opens and Closes are the usual hours. They lie within one day.
	Opens, Closes text.Clock
	// Holidays has the names of the days on which it stays closed.
	Holidays map[Date]string
	// EarlyCloses has the closing times of shorter days.
	EarlyCloses map[Date]text.Clock
}

// A Session is what a calendar says about one day.
type Session struct {
	Date Date
	// Open and Close are in the calendar's zone. Both are zero on a closed day.
	Open, Close time.Time
	// Early means that it closes before the usual time.
	Early bool
	// Holiday names the reason for a closed day. It is empty on an ordinary weekend.
	Holiday string
}

// Closed reports whether the calendar stays closed all day.
func (s Session) Closed() bool { return s.Open.IsZero() }

// Contains reports whether t is within the session. The opening time is, and the closing time is not.
func (s Session) Contains(t time.Time) bool { return !t.Before(s.Open) && t.Before(s.Close) }

// A RangeError says that a calendar does not cover a day. It is also a [refusal.Error].
type RangeError struct {
	Calendar *Calendar
	Date     Date
}

func (e *RangeError) Error() string {
	c := e.Calendar
	if e.Date < c.First {
		return fmt.Sprintf("the calendar %s starts on %s, so it cannot say whether %s was open", c.Name, c.First, e.Date)
	}
	return fmt.Sprintf("the calendar %s ends on %s, so it cannot say whether %s is open; %s", c.Name, c.Last, e.Date, c.HowToExtend())
}

// Unwrap returns the error as a [refusal.Error].
func (e *RangeError) Unwrap() error { return refusal.Error(e.Error()) }

// HowToExtend says what to do about a calendar that runs out.
func (c *Calendar) HowToExtend() string {
	if c.Path == "" {
		return "update Countersign, or use a calendar file in its place"
	}
	return fmt.Sprintf("add the coming closed days to calendars/%s.toml, and set a later `until` there", c.Name)
}

// WeekdayWords names the days on which it usually opens: "weekdays", or "Mon, Wed".
func (c *Calendar) WeekdayWords() string {
	if c.Weekdays == MondayToFriday() {
		return "weekdays"
	}
	var days []string
	for i := range time.Weekday(7) {
		if day := (time.Monday + i) % 7; c.Weekdays[day] {
			days = append(days, day.String()[:3])
		}
	}
	return strings.Join(days, ", ")
}

// DateOf returns the day that t falls on in the calendar's zone.
func (c *Calendar) DateOf(t time.Time) Date { return NewDate(t.In(c.Zone).Date()) }

// End returns the first instant that the calendar does not cover.
func (c *Calendar) End() time.Time { return c.Last.at(EndOfDay, c.Zone) }

// Session returns the hours of a day.
func (c *Calendar) Session(day Date) (Session, error) {
	if day < c.First || day > c.Last {
		return Session{}, &RangeError{c, day}
	}
	s := Session{Date: day}
	holiday, isHoliday := c.Holidays[day]
	if isHoliday || !c.Weekdays[day.Weekday()] {
		s.Holiday = holiday
		return s, nil
	}
	closes, early := c.EarlyCloses[day]
	if !early {
		closes = c.Closes
	}
	s.Open, s.Close, s.Early = day.at(c.Opens, c.Zone), day.at(closes, c.Zone), early
	return s, nil
}

// IsOpen reports whether the calendar is open at t.
func (c *Calendar) IsOpen(t time.Time) (bool, error) {
	s, err := c.Session(c.DateOf(t))
	return s.Contains(t), err
}

// NextSession returns the session that t is within, or else the first one after t.
func (c *Calendar) NextSession(t time.Time) (Session, error) {
	for day := c.DateOf(t); ; day++ {
		if s, err := c.Session(day); err != nil || s.Close.After(t) {
			return s, err
		}
	}
}

// NextOpen returns the first opening after t.
func (c *Calendar) NextOpen(t time.Time) (time.Time, error) {
	s, err := c.NextSession(t)
	if s.Contains(t) {
		s, err = c.NextSession(s.Close)
	}
	return s.Open, err
}
