package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"countersign/engine/jobs"
	"countersign/engine/module/cmdline"
	"countersign/store/text"
)

func (p *program) historyCommand() *cobra.Command {
	var filter jobs.Filter
	var day string
	list := p.open().List("List the newest jobs, with their cost and who approved what", "", func(s *session, _ bool, limit int) (err error) {
		if filter.Day, err = jobs.ParseDay(day, time.Now(), s.Zone); err != nil {
			return err
		}
		return s.listJobs(filter, limit)
	})
	list.Flags().StringVar(&filter.Agent, "agent", "", "only those that this `AGENT` worked on")
	list.Flags().StringVar(&filter.Person, "person", "", "only those that this `PERSON` asked for, wrote in or decided")
	list.Flags().StringVar(&day, "day", "", "only those of this `DAY`: today, yesterday or a date")
	list.Flags().StringVar(&filter.Search, "search", "", "only those that have all these `WORDS`")
	return cmdline.Group("history", "Read what has been done, one job at a time", list,
		cmdline.WithJSON(&cobra.Command{
			Use: "show ID", Short: "Tell the story of the job that a task, run or proposal belongs to", Args: cmdline.Exactly("ID"), RunE: p.inHome((*session).showJob),
		}))
}

func (s *session) listJobs(filter jobs.Filter, limit int) error {
	filter.Agent = strings.ToLower(filter.Agent)
	if err := jobs.Index(s.Ctx, s.DB, s.Zone); err != nil {
		return err
	}
	found, err := jobs.List(s.DB, filter, 0, limit)
	if err == nil && len(found) == 0 { // an agent that has been removed may still have jobs
		err = s.CheckAgents(filter.Agent)
	}
	if err != nil {
		return err
	}
	err = cmdline.PrintRows(s.Printer, found, "There are no such jobs.", "ID STARTED STATE AGENTS COST CARDS FROM TITLE", func(j jobs.Job) []any {
		return []any{j.ID, j.StartedAt, j.State, strings.Join(j.Agents, ","), j.Dollars(), j.Cards, j.From, j.Title}
	})
	if err != nil || s.JSON || len(found) == 0 {
		return err
	}
	totals, err := jobs.Sum(s.DB, filter)
	if err != nil {
		return err
	}
	line := fmt.Sprintf("%s: %s, %s", totals.Counted(), totals.Dollars(), text.Count(totals.Cards, "card"))
	for _, d := range totals.Deciders {
		line += "; " + d.String()
	}
	return s.Printf("\n%s", text.Sentence(line))
}

func (s *session) showJob() error {
	story, err := jobs.Tell(s.DB, s.Args[0])
	if err != nil {
		return err
	}
	var lines []string
	if story.Shortened {
		lines = append(lines, "Its earlier steps are left out. The audit has them.")
	}
	for _, step := range story.Steps {
		line := s.Time(step.At) + "  " + strings.TrimSuffix(step.Text+": "+step.What, ": ") + " (" + strings.TrimSpace(step.Subject+" "+step.State)
		if step.Cost != nil {
			line += ", " + step.Cost.Dollars()
		}
		lines = append(lines, line+")")
		for quoted := range strings.Lines(step.Quote) {
			lines = append(lines, "    > "+strings.TrimSuffix(quoted, "\n"))
		}
	}
	facts := cmdline.Facts("Job", story.ID, "Title", story.Title, "From", story.From, "State", story.State, "Cost", story.Dollars())
	return s.PrintReport(story, facts, strings.Join(lines, "\n"))
}
