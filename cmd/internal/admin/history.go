package admin

import (
	"context"
	"slices"
	"strings"
	"time"

	"countersign/channel/people"
	"countersign/engine/control"
	"countersign/engine/jobs"
	"countersign/engine/module/page"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
)

// indexWait is how long a page waits for the index of jobs, if it has set that going.
const indexWait = time.Second

// indexJobs reports whether the index has caught up. If that takes long, it goes on in the background.
func (v *visit) indexJobs() bool {
	if indexed, err := jobs.IsIndexed(v.DB); err == nil && indexed {
		return true
	}
	s := v.server
	outcome := s.indexing.start(s.lifetime, "the index of jobs could not be brought up to date", func(ctx context.Context) error {
		return jobs.Index(ctx, s.DB, s.Settings().Zone)
	})
	if outcome == nil {
		return false
	}
	select {
	case err := <-outcome:
		return err == nil
	case <-time.After(indexWait):
		return false
	}
}

type historyPage struct {
	jobs.Filter
	// Date is the filter's day. The strings are the links to other days.
	Date                             time.Time
	Earlier, Later, Today, Yesterday string
	Agents, People                   []string
	// Totals are set if there is a filter.
	Totals  *jobs.Totals
	Jobs    []jobs.Job
	Older   string
	Indexed bool
	// Refusal says what is wrong with the filter.
	Refusal string
}

func (v *visit) history() (any, error) {
	data := &historyPage{Filter: jobs.Filter{Agent: strings.ToLower(v.Query("agent")), Person: v.Query("person"), Search: v.Query("search")}}
	everyone, err := people.All(v.DB)
	if err != nil {
		return nil, err
	}
	for _, p := range everyone {
		data.People = append(data.People, p.Name)
	}
	if err := v.findJobs(data); refusal.Is(err) {
		data.Refusal = text.Sentence(err.Error())
	} else if err != nil {
		return nil, err
	}
	// Removed agents and people still have their jobs.
	worked, err := jobs.Agents(v.DB)
	data.Agents, data.People = including(v.Agents().IDs(), append(worked, data.Agent)...), including(data.People, jobs.Operator, data.Person)
	return data, err
}

func including(names []string, more ...string) []string {
	for _, name := range more {
		if name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

func (v *visit) findJobs(data *historyPage) (err error) {
	if data.Day, err = jobs.ParseDay(v.Query("day"), time.Now(), v.Settings().Zone); err != nil {
		return err
	}
	data.Today, data.Yesterday = v.With("day", "today"), v.With("day", "yesterday")
	if data.Day != "" {
		data.Date, _ = time.Parse(time.DateOnly, string(data.Day)) // ParseDay has written it
		data.Earlier = v.With("day", data.Date.AddDate(0, 0, -1).Format(time.DateOnly))
		data.Later = v.With("day", data.Date.AddDate(0, 0, 1).Format(time.DateOnly))
	}
	data.Indexed = v.indexJobs()
	found, err := jobs.List(v.DB, data.Filter, v.Before(), page.Rows+1)
	data.Jobs, data.Older = page.Paged(v.Visit, found, func(j jobs.Job) int64 { return j.Number })
	if err != nil || data.Filter == (jobs.Filter{}) {
		return err
	}
	totals, err := jobs.Sum(v.DB, data.Filter)
	data.Totals = &totals
	return err
}

// A storyView is a story with the cards of its open proposals.
type storyView struct {
	jobs.Story
	Open []control.ProposalReport
}

func (v *visit) job() (any, error) { return v.storyOf(v.PathValue("id")) }

func (v *visit) storyOf(id string) (view storyView, err error) {
	if view.Story, err = jobs.Tell(v.DB, id); err != nil {
		return view, err
	}
	view.Open, err = v.withCardsShown(view.OpenProposals[:min(len(view.OpenProposals), page.Rows)])
	return view, err
}

func (v *visit) conversations() (any, error) {
	data := struct {
		Agents   []string
		Messages []taskboard.Message
		Older    string
	}{Agents: v.Agents().IDs()}
	filter := taskboard.MessageFilter{Agent: v.Query("agent"), Other: v.Query("with"), Search: v.Query("search"), Before: v.Before()}
	messages, err := taskboard.Messages(v.DB, filter, page.Rows+1)
	data.Messages, data.Older = page.Paged(v.Visit, messages, func(m taskboard.Message) int64 { return m.ID })
	return data, err
}
