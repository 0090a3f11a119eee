package results

import (
	"math"
	"strings"

	"github.com/spf13/cobra"

	"countersign/engine/control"
	"countersign/engine/module/cmdline"
	"countersign/store"
)

// CLI implements [cmdline.Commander].
func (Module) CLI(open cmdline.Open) *cobra.Command {
	list := listOf(open, "List what runs have registered, newest first", "", func(s *cmdline.Session, v view, _ bool) error {
		rows, err := v.results(s.DB, math.MaxInt64, s.Limit)
		if err != nil {
			return err
		}
		return cmdline.PrintRows(s.Printer, rows, "No run has registered a result.", "AT AGENT RUN TYPE TITLE REFERENCE", func(r Result) []any {
			return []any{r.At, r.Agent, r.Run, r.Type, r.Title, r.Reference}
		})
	})
	score := cmdline.WithJSON(&cobra.Command{Use: "score AGENT", Short: "Show how an agent's claims have turned out", Args: cmdline.Exactly("AGENT"), RunE: open(printScore)})
	return cmdline.Group("results", "Read agents' results, claims and reported items", list, score, claimCommands(open), itemCommands(open))
}

// listOf returns a list command with the flag --agent.
func listOf(open cmdline.Open, short, allHelp string, list func(s *cmdline.Session, v view, all bool) error) *cobra.Command {
	var agent string
	cmd := open.List(short, allHelp, func(s *cmdline.Session, all bool, _ int) error {
		v, err := operatorsView(s, agent)
		if err != nil {
			return err
		}
		return list(s, v, all)
	})
	cmd.Flags().StringVar(&agent, "agent", "", "only those of this `AGENT`")
	return cmd
}

// operatorsView checks the name only if nothing is stored under it, as an agent that has been removed keeps its record.
func operatorsView(s *cmdline.Session, agent string) (view, error) {
	v := view{agent: strings.ToLower(agent), operator: true}
	stored, err := hasRows(s.DB, v.agent)
	if err != nil || stored {
		return v, err
	}
	return v, s.CheckAgents(v.agent)
}

func printScore(s *cmdline.Session) error {
	v, err := operatorsView(s, s.Args[0])
	if err != nil {
		return err
	}
	score, err := v.scorecard(s.DB)
	switch {
	case err != nil:
		return err
	case s.JSON:
		return s.PrintJSON(score)
	case len(score.Calibration) > 0:
		return s.Printf("%s\n\n%s", strings.Join(score.Lines(), "\n"), plotInText(score.Calibration))
	}
	return s.Printf("%s", strings.Join(score.Lines(), "\n"))
}

func claimCommands(open cmdline.Open) *cobra.Command {
	list := listOf(open, "List the open claims, those that are due soonest first", "also the resolved ones, newest first", func(s *cmdline.Session, v view, all bool) (err error) {
		var rows []Claim
		if all {
			rows, err = v.claims(s.DB, math.MaxInt64, s.Limit)
		} else {
			rows, err = v.openClaims(s.DB, s.Limit)
		}
		if err != nil {
			return err
		}
		return cmdline.PrintRows(s.Printer, rows, "There are no such claims.", "ID AGENT CONFIDENCE DUE STATE CLAIM", func(c Claim) []any {
			return []any{c.ID, c.Agent, c.Chance(), c.DueAt, c.Status(), c.Brief()}
		})
	})
	show := cmdline.WithJSON(&cobra.Command{Use: "show ID", Short: "Show a claim", Args: cmdline.Exactly("ID"), RunE: open(func(s *cmdline.Session) error {
		c, err := getClaim(s.DB, s.Args[0])
		if err != nil {
			return err
		}
		return s.PrintReport(c, cmdline.Facts("Claim", c.ID, "Made", s.Time(c.MadeAt)+" by "+c.Agent+" in run "+c.Run, "Due", s.Time(c.DueAt), "Confidence", c.Chance(),
			"State", c.Standing(), "Outcome", string(c.Outcome), "Evidence", c.Evidence, "Trouble", c.Trouble, "Private to", c.Owner, "Foreign text", c.Source), c.Says())
	})})
	resolve := open.Change("resolve ID OUTCOME", "Resolve or correct a claim that is due, as true, false or void", func(s *cmdline.Session, tx *store.Tx, by control.Actor) (string, error) {
		c, err := resolveByHand(s.Host, tx, by, s.Args[0], s.Args[1])
		return "Claim " + c.ID + " " + c.Outcome.Verdict() + ".", err
	})
	return cmdline.Group("claims", "Read and resolve claims", list, show, resolve)
}

func itemCommands(open cmdline.Open) *cobra.Command {
	var search string
	list := listOf(open, "List the items that only_new has handed back, newest first", "", func(s *cmdline.Session, v view, _ bool) error {
		rows, err := listItems(s.DB, v.agent, search, s.Limit)
		if err != nil {
			return err
		}
		return cmdline.PrintRows(s.Printer, rows, "There are no such items.", "ID AT AGENT READERS STATE TITLE URL", func(i Item) []any {
			return []any{i.Number, i.At, i.Agent, i.Readers, i.Standing(), i.Title, i.URL}
		})
	})
	list.Flags().StringVar(&search, "search", "", "only those whose address or title has this `TEXT`")
	forget := open.Change("forget ID", "Make an item new again", func(s *cmdline.Session, tx *store.Tx, by control.Actor) (string, error) {
		return "Forgotten. It is new the next time that its agent passes it.", forgetItem(tx, by, s.Args[0])
	})
	return cmdline.Group("items", "Read and forget what agents have reported", list, forget)
}
