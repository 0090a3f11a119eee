package calendar

import (
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // for machines without zone files

	"countersign/store/text"
)

// The years for which the rules have been checked.
const (
	firstYear = 2020
	lastYear  = 2030
)

// BuiltInNames returns the usual names of the built-in calendars.
func BuiltInNames() []string { return []string{"NYSE", "XETR", "LSE"} }

// BuiltIn returns an exchange's calendar by its usual name or its market identifier code, in any letter case.
func BuiltIn(name string) (c *Calendar, found bool) {
	switch strings.ToUpper(strings.TrimSpace(name)) {
	case "NYSE", "XNYS":
		return nyse(), true
	case "XETR", "XETRA":
		return xetra(), true
	case "LSE", "XLON":
		return lse(), true
	}
	return nil, false
}

var (
	nyse  = exchange("NYSE", "America/New_York", 9*60+30, 16*60, addNewYorkYear)
	xetra = exchange("XETR", "Europe/Berlin", 9*60, 17*60+30, addFrankfurtYear)
	lse   = exchange("LSE", "Europe/London", 8*60, 16*60+30, addLondonYear)
)

// oneOffClosures follow from no rule.
var oneOffClosures = []struct {
	exchange string
	year     int
	month    time.Month
	day      int
	name     string
}{
	{"NYSE", 2025, time.January, 9, "Day of mourning for Jimmy Carter"},
	{"LSE", 2022, time.June, 3, "Platinum Jubilee"},
	{"LSE", 2022, time.September, 19, "State funeral of Elizabeth II"},
	{"LSE", 2023, time.May, 8, "Coronation of Charles III"},
}

// exchange returns a function that builds the calendar at its first use.
func exchange(name, zoneName string, opens, closes text.Clock, addYear func(*Calendar, int)) func() *Calendar {
	return sync.OnceValue(func() *Calendar {
		zone, err := time.LoadLocation(zoneName)
		if err != nil {
			panic(err) // the zones are compiled in
		}
		c := &Calendar{
			Name: name, Zone: zone, Opens: opens, Closes: closes, Weekdays: MondayToFriday(),
			First: NewDate(firstYear, time.January, 1), Last: NewDate(lastYear, time.December, 31),
			Holidays: map[Date]string{}, EarlyCloses: map[Date]text.Clock{},
		}
		for year := firstYear; year <= lastYear; year++ {
			addYear(c, year)
		}
		for _, closure := range oneOffClosures {
			if closure.exchange == name {
				c.Holidays[NewDate(closure.year, closure.month, closure.day)] = closure.name
			}
		}
		return c
	})
}

// MondayToFriday returns the usual [Calendar.Weekdays].
func MondayToFriday() [7]bool { return [7]bool{false, true, true, true, true, true, false} }

func addNewYorkYear(c *Calendar, year int) {
	// A New Year's Day on a Saturday is not made up for, as the Friday ends the accounting year.
	newYear := NewDate(year, time.January, 1)
	if newYear.Weekday() == time.Sunday {
		newYear++
	}
	thanksgiving := onOrAfter(NewDate(year, time.November, 22), time.Thursday)
	c.Holidays[newYear] = "New Year's Day"
	c.Holidays[onOrAfter(NewDate(year, time.January, 15), time.Monday)] = "Martin Luther King Jr. Day"
	c.Holidays[onOrAfter(NewDate(year, time.February, 15), time.Monday)] = "Washington's Birthday"
	c.Holidays[easter(year)-2] = "Good Friday"
	c.Holidays[onOrAfter(NewDate(year, time.May, 25), time.Monday)] = "Memorial Day"
	if year >= 2022 {
		c.Holidays[nearestWeekday(NewDate(year, time.June, 19))] = "Juneteenth"
	}
	c.Holidays[nearestWeekday(NewDate(year, time.July, 4))] = "Independence Day"
	c.Holidays[onOrAfter(NewDate(year, time.September, 1), time.Monday)] = "Labor Day"
	c.Holidays[thanksgiving] = "Thanksgiving Day"
	c.Holidays[nearestWeekday(NewDate(year, time.December, 25))] = "Christmas Day"
	// Where one of these is a holiday or a weekend, no other day closes early in its place.
	for _, day := range []Date{NewDate(year, time.July, 3), thanksgiving + 1, NewDate(year, time.December, 24)} {
		c.EarlyCloses[day] = 13 * 60
	}
}

func addFrankfurtYear(c *Calendar, year int) {
	c.Holidays[NewDate(year, time.January, 1)] = "New Year's Day"
	c.Holidays[easter(year)-2] = "Good Friday"
	c.Holidays[easter(year)+1] = "Easter Monday"
	c.Holidays[NewDate(year, time.May, 1)] = "Labour Day"
	if year <= 2021 {
		c.Holidays[easter(year)+50] = "Whit Monday"
		c.Holidays[NewDate(year, time.October, 3)] = "Day of German Unity"
	}
	c.Holidays[NewDate(year, time.December, 24)] = "Christmas Eve"
	c.Holidays[NewDate(year, time.December, 25)] = "Christmas Day"
	c.Holidays[NewDate(year, time.December, 26)] = "Boxing Day"
	c.Holidays[NewDate(year, time.December, 31)] = "New Year's Eve"
	c.EarlyCloses[weekdayUpTo(NewDate(year, time.December, 30))] = 14 * 60
}

func addLondonYear(c *Calendar, year int) {
	earlyMay := onOrAfter(NewDate(year, time.May, 1), time.Monday)
	spring := onOrAfter(NewDate(year, time.May, 25), time.Monday)
	switch year {
	case 2020: // moved to the 75th anniversary of VE Day
		earlyMay = NewDate(year, time.May, 8)
	case 2022: // moved next to the Platinum Jubilee
		spring = NewDate(year, time.June, 2)
	}
	christmas := weekdayFrom(NewDate(year, time.December, 25))
	boxingDay := weekdayFrom(christmas + 1)
	if NewDate(year, time.December, 26).Weekday() == time.Monday { // Boxing Day stays, and Christmas is made up for after it
		christmas, boxingDay = boxingDay, christmas
	}
	c.Holidays[weekdayFrom(NewDate(year, time.January, 1))] = "New Year's Day"
	c.Holidays[easter(year)-2] = "Good Friday"
	c.Holidays[easter(year)+1] = "Easter Monday"
	c.Holidays[earlyMay] = "Early May bank holiday"
	c.Holidays[spring] = "Spring bank holiday"
	c.Holidays[onOrAfter(NewDate(year, time.August, 25), time.Monday)] = "Summer bank holiday"
	c.Holidays[christmas] = "Christmas Day"
	c.Holidays[boxingDay] = "Boxing Day"
	c.EarlyCloses[weekdayUpTo(NewDate(year, time.December, 24))] = 12*60 + 30
	c.EarlyCloses[weekdayUpTo(NewDate(year, time.December, 31))] = 12*60 + 30
}

// onOrAfter finds "the third Monday" as the Monday on or after the 15th.
func onOrAfter(day Date, weekday time.Weekday) Date { return day + Date(weekday-day.Weekday()+7)%7 }

func isWeekend(day Date) bool { return !MondayToFriday()[day.Weekday()] }

// weekdayFrom moves a day of the weekend to the Monday after it.
func weekdayFrom(day Date) Date {
	for isWeekend(day) {
		day++
	}
	return day
}

// weekdayUpTo moves a day of the weekend to the Friday before it.
func weekdayUpTo(day Date) Date {
	for isWeekend(day) {
		day--
	}
	return day
}

func nearestWeekday(day Date) Date {
	if day.Weekday() == time.Saturday {
		return day - 1
	}
	return weekdayFrom(day)
}

// easter returns the Sunday after the church's first full moon of spring. It holds from 1900 to 2199.
func easter(year int) Date {
	afterEquinox := (19*(year%19) + 24) % 30
	if afterEquinox >= 28 { // the church's tables put no such moon after April 18
		afterEquinox--
	}
	return onOrAfter(NewDate(year, time.March, 21+afterEquinox)+1, time.Sunday)
}
