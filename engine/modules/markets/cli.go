package markets

import (
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"countersign/channel/markup"
	"countersign/channel/people"
	"countersign/engine/control"
	"countersign/engine/instance"
	"countersign/engine/module/cmdline"
	"countersign/engine/modules/markets/token"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/store/text"
)

// CLI implements [cmdline.Commander].
func (Module) CLI(open cmdline.Open) *cobra.Command {
	remove := open.Change("remove ID", "Take an entry out; it stays in the trail", func(s *cmdline.Session, tx *store.Tx, by control.Actor) (string, error) {
		return removeByPerson(tx, by, s.Args[0])
	})
	return cmdline.Group("holdings", "Read and correct the agents' registers of holdings",
		positionsCommand(open), listCommand(open), addCommand(open), remove, exportCommand(open))
}

func removeByPerson(tx *store.Tx, by control.Actor, id string) (string, error) {
	if err := by.MustBeApprover("remove a holding"); err != nil {
		return "", err
	}
	c, err := view{Operator: true}.removal(tx, id)
	if err != nil {
		return "", err
	}
	return c.apply(tx, by.Audit)
}

// withAgent adds the flag --agent, and returns the function that gives the operator's view of that agent.
func withAgent(cmd *cobra.Command) func(*cmdline.Session) (view, error) {
	agent := cmd.Flags().String("agent", "", "only those of this `AGENT`")
	return func(s *cmdline.Session) (view, error) {
		v := view{Agent: strings.ToLower(*agent), Operator: true}
		// An agent that has been removed may still have entries, so the name is checked only if there are none.
		some, err := v.newest(s.DB, filter{Removed: true}, 1)
		if err != nil || len(some) > 0 {
			return v, err
		}
		return v, s.CheckAgents(v.Agent)
	}
}

func positionsCommand(open cmdline.Open) *cobra.Command {
	cmd := cmdline.WithJSON(&cobra.Command{Use: "positions", Short: "Show positions, cost and gains, at the last known prices", Args: cmdline.Exactly()})
	chosen, fetch := withAgent(cmd), cmd.Flags().Bool("fetch", false, "ask the provider for current prices")
	cmd.RunE = open(func(s *cmdline.Session) error {
		v, err := chosen(s)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(s.Ctx, dataTimeout)
		defer cancel()
		price := lastKnown(s.DB, instance.Table[Config](s.Settings().Tables))
		var failed []error
		if *fetch {
			if price, err = fetching(ctx, s, &failed); err != nil {
				return err
			}
		}
		statements, _, err := v.statements(s.DB, price)
		if err != nil {
			return err
		}
		return errors.Join(printStatements(s.Printer, statements), errors.Join(failed...))
	})
	return cmd
}

// fetching returns the quoter that asks the provider. Why a price could not be renewed goes to failed, as it is too long for a cell.
func fetching(ctx context.Context, s *cmdline.Session, failed *[]error) (quoter, error) {
	for _, needed := range []string{table, "proxy"} {
		if err := s.ReadCredentials(needed); err != nil {
			return nil, err
		}
	}
	client := clientFor(s.DB, s.Settings().Tables)
	if !client.IsSet() {
		return nil, errNoProvider
	}
	return func(symbols []string) map[string]price {
		prices := current(ctx, client)(symbols)
		for _, symbol := range symbols {
			if p := prices[symbol]; p.lack != "" {
				*failed = append(*failed, fmt.Errorf("%s was not fetched: %s", symbol, p.lack))
				prices[symbol] = price{p.quote, "the request failed"}
			}
		}
		return prices
	}, nil
}

func printStatements(p cmdline.Printer, statements []Statement) error {
	if p.JSON {
		return p.PrintJSON(append([]Statement{}, statements...))
	}
	var rows []row
	for _, s := range statements {
		rows = append(rows, s.Rows()...)
	}
	const header = "AGENT PERSON SYMBOL QUANTITY CURRENCY COST VALUE UNREALISED REALISED DIVIDENDS FEES PRICE"
	// A cell is too short for a cause and its remedy.
	var reasons []string
	err := cmdline.PrintRows(p, rows, "There are no holdings.", header, func(r row) []any {
		if r.Value == unknown && !r.IsTotal {
			reasons, r.Valued = append(reasons, r.Symbol+" has no value: "+r.Valued+"."), ""
		}
		return []any{r.Agent, r.Person, r.Symbol, r.Quantity, r.Currency, r.Cost, r.Value, r.Unrealised, r.Realised, r.Dividends, r.Fees, r.Valued}
	})
	if err != nil || reasons == nil {
		return err
	}
	return p.Printf("\n%s", strings.Join(reasons, "\n"))
}

func listCommand(open cmdline.Open) *cobra.Command {
	var chosen func(*cmdline.Session) (view, error)
	var symbol string
	cmd := open.List("List the newest entries", "also those that were removed", func(s *cmdline.Session, all bool, limit int) error {
		v, err := chosen(s)
		if err != nil {
			return err
		}
		f := filter{Removed: all}
		if err := cmdline.ReadFlag("symbol", symbol, &f.Symbol, token.Symbol); err != nil {
			return err
		}
		entries, err := v.newest(s.DB, f, limit)
		if err != nil {
			return err
		}
		return cmdline.PrintRows(s.Printer, entries, "There are no such entries.", "ID AGENT PERSON ENTRY ADDED REMOVED FOREIGN NOTE", func(e Entry) []any {
			return []any{e.ID, e.Agent, e.Person, e.Transaction, e.AddedBy, e.RemovedBy, e.Source, e.Note}
		})
	})
	chosen = withAgent(cmd)
	cmd.Flags().StringVar(&symbol, "symbol", "", "only those for this `SYMBOL`")
	return cmd
}

func addCommand(open cmdline.Open) *cobra.Command {
	var e Entry
	cmd := open.Change("add AGENT KIND", "Record a buy, sell, dividend, fee or split", func(s *cmdline.Session, tx *store.Tx, by control.Actor) (string, error) {
		e.Agent, e.Kind = s.Args[0], s.Args[1]
		return addByPerson(s.Settings(), tx, by, e)
	})
	cmd.Example = "  countersign holdings add ops buy --symbol AAPL --quantity 10 --price 187.50 --currency USD --fee 1"
	for _, f := range []struct {
		into       *string
		name, help string
	}{
		{&e.Date, "date", "its `DATE`, as 2027-01-31 (default: today, or that of the entry it replaces)"},
		{&e.Symbol, "symbol", "the `SYMBOL`, as the provider writes it"},
		{&e.Quantity, "quantity", "the `NUMBER` of units bought or sold"},
		{&e.Price, "price", "the `PRICE` of one unit"},
		{&e.Amount, "amount", "the whole `AMOUNT` of a dividend or a fee"},
		{&e.Fee, "fee", "the `AMOUNT` that a trade cost, or that was withheld from a dividend"},
		{&e.Currency, "currency", "the currency's `CODE`; pence are GBX"},
		{&e.Ratio, "ratio", "a split's `NEW:OLD` shares, as 4:1"},
		{&e.Note, "note", "a short `TEXT`"},
		{&e.Replaces, "replaces", "the `ID` of the entry that this one corrects"},
		{&e.Person, "person", "put it in the private register of this `PERSON`"},
	} {
		cmd.Flags().StringVar(f.into, f.name, "", f.help)
	}
	return cmd
}

func addByPerson(settings *instance.Settings, tx *store.Tx, by control.Actor, e Entry) (string, error) {
	if err := by.MustBeApprover("add a holding"); err != nil {
		return "", err
	}
	a, err := settings.Named(e.Agent)
	if err != nil {
		return "", err
	}
	v, usualDate := view{Agent: a.ID, Operator: true}, tx.Now.In(settings.Zone).Format(time.DateOnly)
	if e.Person != "" {
		owner, err := people.Named(tx, e.Person)
		if err != nil {
			return "", err
		}
		e.Person = owner.Name
	}
	if e.Replaces != "" {
		old, err := v.find(tx, e.Replaces)
		if err != nil {
			return "", err
		}
		if e.Person != "" && e.Person != old.Person {
			return "", refusal.Errorf("%s is in %s, and so is its correction; to move it, remove it and add it anew", old.ID, old.Title())
		}
		// A corrected note may still hold foreign text.
		usualDate, e.Source = old.Date, old.Source
	}
	e.Agent, e.Date, e.Note = a.ID, cmp.Or(e.Date, usualDate), tx.Scrub(e.Note)
	c, err := v.addition(tx, e, settings.Zone)
	if err != nil {
		return "", err
	}
	return c.apply(tx, by.Audit)
}

func exportCommand(open cmdline.Open) *cobra.Command {
	cmd := &cobra.Command{Use: "export", Short: "Print the entries as CSV, by date", Args: cmdline.Exactly()}
	chosen, all := withAgent(cmd), cmd.Flags().Bool("all", false, "also those that were removed")
	cmd.RunE = open(func(s *cmdline.Session) error {
		v, err := chosen(s)
		if err != nil {
			return err
		}
		entries, err := v.newest(s.DB, filter{Removed: *all}, math.MaxInt32)
		if err != nil {
			return err
		}
		slices.SortFunc(entries, func(a, b Entry) int {
			return cmp.Or(cmp.Compare(a.Date, b.Date), cmp.Compare(a.place, b.place), cmp.Compare(a.Number, b.Number))
		})
		rows := [][]string{strings.Fields("id agent person date kind symbol quantity price amount fee currency ratio note replaces added_by removed_by")}
		for _, e := range entries {
			// A spreadsheet would read 4:1 as a time of day.
			ratio := strings.ReplaceAll(e.Ratio, ":", " for ")
			rows = append(rows, []string{
				e.ID, e.Agent, e.Person, e.Date, e.Kind, e.Symbol, e.Quantity, e.Price, e.Amount, e.Fee, e.Currency, ratio,
				text.DefuseFormulas(markup.Visible(e.Note)), e.Replaces, e.AddedBy, e.RemovedBy,
			})
		}
		return csv.NewWriter(s.Out).WriteAll(rows)
	})
	return cmd
}
