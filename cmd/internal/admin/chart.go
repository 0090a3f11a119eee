package admin

import (
	"maps"
	"slices"
	"time"

	"countersign/engine/budget"
	"countersign/store/text"
)

// The chart's dimensions are in the units of its SVG.
const (
	chartDays   = 14
	chartHeight = 150.0
	dayWidth    = 50
	colours     = 6
)

// A chart is spend per day, stacked by agent.
type chart struct {
	Days    []chartDay
	Agents  []chartSeries
	TopNano int64
}

type chartDay struct {
	X     int
	Day   budget.Day
	Label string
	Nano  int64
	Bars  []chartBar
}

type chartBar struct {
	chartSeries
	Y, Height float64
}

type chartSeries struct {
	Agent  string
	Colour int
	Nano   int64
}

func (v *visit) spendChart() (chart, error) {
	today := text.WallClock(time.Now().In(v.Settings().Zone)) // in UTC, every day has 24 hours
	spend, err := budget.Since(v.DB, budget.DayOf(today.AddDate(0, 0, 1-chartDays), today.Location()))
	return newChart(spend, today), err
}

func newChart(spend []budget.Spend, today time.Time) chart {
	var c chart
	byAgent, byDay := map[string]int64{}, map[budget.Day]int64{}
	for _, s := range spend {
		byAgent[s.Agent] += s.Nano
		byDay[s.Day] += s.Nano
		c.TopNano = max(c.TopNano, byDay[s.Day])
	}
	colour := map[string]int{}
	for i, id := range slices.Sorted(maps.Keys(byAgent)) {
		colour[id] = i % colours
		c.Agents = append(c.Agents, chartSeries{id, colour[id], byAgent[id]})
	}
	for i := range chartDays {
		date := today.AddDate(0, 0, i+1-chartDays)
		name := budget.DayOf(date, today.Location())
		day, y := chartDay{X: i * dayWidth, Day: name, Label: date.Format("2 Jan"), Nano: byDay[name]}, chartHeight
		for _, s := range spend {
			if s.Day == name {
				height := chartHeight * float64(s.Nano) / float64(c.TopNano)
				y -= height
				day.Bars = append(day.Bars, chartBar{chartSeries{s.Agent, colour[s.Agent], s.Nano}, y, height})
			}
		}
		c.Days = append(c.Days, day)
	}
	return c
}
