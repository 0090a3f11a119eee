package jobs

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"

	"countersign/engine/budget"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/store/text"
)

const (
	// mostSummed is how many jobs [Sum] adds up. The newest count.
	mostSummed = 3000
	// longestSearch is in bytes.
	longestSearch = 200
)

// A Filter picks jobs. Empty fields pick all.
type Filter struct {
	// Agent has worked on the job, and Person has asked for it, written in it or decided one of its cards.
	Agent, Person string
	// Day is one on which something happened in it.
	Day budget.Day
	// Search is any text. A job must have each of its words, in any English ending. The start of a word is not
	// enough, as looking for that takes as long as there are jobs that have it.
	Search string
}

// ParseDay reads "today", "yesterday" or a date. An empty text gives an empty day.
func ParseDay(typed string, now time.Time, zone *time.Location) (budget.Day, error) {
	today := text.WallClock(now.In(zone)) // in UTC, every day has 24 hours
	switch typed = strings.ToLower(strings.TrimSpace(typed)); typed {
	case "":
		return "", nil
	case "today":
		return budget.DayOf(today, time.UTC), nil
	case "yesterday":
		return budget.DayOf(today.AddDate(0, 0, -1), time.UTC), nil
	}
	day, err := time.Parse("2006-1-2", typed)
	if err != nil {
		return "", refusal.Errorf("%q is not a day; write today, yesterday or a date like 2027-01-05", text.Line(typed, 40))
	}
	return budget.DayOf(day, time.UTC), nil
}

// query returns the filter as FTS5 takes it.
func (f Filter) query() (string, error) {
	if len(f.Search) > longestSearch {
		return "", refusal.Errorf("a search has %d bytes at most; give a few words of it", longestSearch)
	}
	var terms []string
	for _, tag := range []string{agentTag(f.Agent), personTag(f.Person), dayTag(f.Day)} {
		if tag != "" {
			terms = append(terms, "tags:"+tag)
		}
	}
	inWord := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsNumber(r) || unicode.IsMark(r) }
	tags := len(terms)
	for word := range strings.FieldsSeq(f.Search) {
		// Only letters and digits go between the quotes, so nothing that was typed is FTS5 syntax.
		pieces := strings.FieldsFunc(spaced(word), func(r rune) bool { return !inWord(r) })
		if len(pieces) > 0 {
			terms = append(terms, `words:"`+strings.Join(pieces, " ")+`"`)
		}
	}
	if len(terms) == tags && strings.TrimSpace(f.Search) != "" {
		return "", refusal.Errorf("a search needs a letter or a digit, as only words are looked for")
	}
	return cmp.Or(strings.Join(terms, " AND "), "tags:"+everyJob), nil
}

// List returns the newest jobs that the filter picks. Unless before is 0, it picks those with a lower Number.
// A negative limit means all.
func List(q store.Querier, f Filter, before int64, limit int) ([]Job, error) {
	query, err := f.query()
	if err != nil {
		return nil, err
	}
	return store.All(q, func(j *Job) []any { return []any{store.JSON(j), &j.Number, &j.Share.Nano, &j.Share.Unpriced} }, `
		SELECT summary, number, coalesce(sum(cost_nano), 0), coalesce(sum(unpriced), 0) > 0 FROM jobs
		LEFT JOIN job_shares ON job = number AND ?4 IN ('', day) AND ?5 IN ('', agent)
		WHERE number IN (SELECT rowid FROM jobs_text(?1) WHERE rowid < ?2 ORDER BY rowid DESC LIMIT ?3) GROUP BY number ORDER BY number DESC`,
		query, cmp.Or(before, math.MaxInt64), limit, f.Day, f.Agent)
}

// Totals add up the jobs of a [Filter]. Of a job with other agents or days, only the filter's own count.
type Totals struct {
	Jobs int `json:"jobs"`
	// Partial means that there are older jobs, which are not counted.
	Partial bool `json:"partial"`
	Cost
	Cards    int       `json:"cards"`
	Deciders []Decider `json:"deciders"`
}

// A Decider is a person who has decided cards.
type Decider struct {
	Person   string `json:"person"`
	Approved int    `json:"approved"`
	Rejected int    `json:"rejected"`
}

// Sum adds up the jobs that the filter picks.
func Sum(q store.Querier, f Filter) (t Totals, err error) {
	query, err := f.query()
	if err != nil {
		return t, err
	}
	numbers, err := store.Values[int64](q, `SELECT rowid FROM jobs_text(?) ORDER BY rowid DESC LIMIT ?`, query, mostSummed+1)
	if err != nil {
		return t, err
	}
	t = Totals{Jobs: min(len(numbers), mostSummed), Partial: len(numbers) > mostSummed, Deciders: []Decider{}}
	type sums struct {
		Decider
		Cost
		cards int
	}
	rows, err := store.All(q, func(s *sums) []any { return []any{&s.Person, &s.Approved, &s.Rejected, &s.Nano, &s.Unpriced, &s.cards} }, `
		SELECT person, sum(approved), sum(rejected), sum(cost_nano), sum(unpriced) > 0, sum(cards) FROM json_each(?1) CROSS JOIN job_shares ON job = value
		WHERE ?2 IN ('', day) AND ?3 IN ('', agent) GROUP BY person`, store.JSON(numbers[:t.Jobs]), f.Day, f.Agent)
	for _, row := range rows {
		if row.Person == "" {
			t.Cost, t.Cards = row.Cost, row.cards
		} else {
			t.Deciders = append(t.Deciders, row.Decider)
		}
	}
	if err == nil && f.Day != "" && f.Person == "" && f.Search == "" {
		// The budget books each model call on its own day, also in a run that goes past midnight, and has what belongs to no job.
		t.Nano, err = budget.SpentOn(q, f.Day, f.Agent)
	}
	slices.SortStableFunc(t.Deciders, func(a, b Decider) int { return b.Approved + b.Rejected - a.Approved - a.Rejected })
	return t, err
}

// Counted says how many jobs the totals are of.
func (t Totals) Counted() string {
	if t.Partial {
		return fmt.Sprintf("the newest %d jobs", t.Jobs)
	}
	return text.Count(t.Jobs, "job")
}

// String says what the person has decided: "alice approved 3 and rejected 1".
func (d Decider) String() string {
	var deeds []string
	if d.Approved > 0 {
		deeds = append(deeds, fmt.Sprint("approved ", d.Approved))
	}
	if d.Rejected > 0 {
		deeds = append(deeds, fmt.Sprint("rejected ", d.Rejected))
	}
	return d.Person + " " + strings.Join(deeds, " and ")
}

// A CardRate is how often an agent has needed a person.
type CardRate struct{ Jobs, Cards int }

// PerJob is 0 without jobs.
func (r CardRate) PerJob() float64 { return float64(r.Cards) / float64(max(r.Jobs, 1)) }

// CardRateOf counts an agent's jobs and cards from a day on.
func CardRateOf(q store.Querier, agent string, since budget.Day) (CardRate, error) {
	return store.One(q, func(r *CardRate) []any { return []any{&r.Jobs, &r.Cards} },
		`SELECT count(DISTINCT job), coalesce(sum(cards), 0) FROM job_shares INDEXED BY job_shares_by_agent WHERE agent = ? AND day >= ?`, agent, since)
}

// Agents returns the agents that have a job in the index, also those that have been removed.
func Agents(q store.Querier) ([]string, error) {
	return store.Values[string](q, `WITH RECURSIVE next (id) AS (SELECT '' UNION ALL
		SELECT (SELECT min(agent) FROM job_shares WHERE agent > next.id) FROM next WHERE id IS NOT NULL)
		SELECT id FROM next WHERE id != '' LIMIT 500`)
}
