package markets

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/toolbox"
	"countersign/engine/module"
	"countersign/engine/modules/markets/ledger"
	"countersign/engine/modules/markets/token"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
)

// entriesListed of the greatest length fit in one result.
const entriesListed = 50

func holdingsTools(h *module.Host) []tool.Tool {
	const number = `{"type":["string","number"]}`
	return []tool.Tool{
		{
			Name: "holdings_positions", Description: "Positions, cost and gains per currency, at current prices if there are any. no_prices: spare the quota.",
			Schema: toolbox.Schema(`"no_prices":{"type":"boolean"}`),
			Effect: tool.Read, Consent: tool.Auto, ReadOnly: true, Plan: module.WithHost(h, planPositions), Run: module.WithHost(h, showPositions),
		},
		{
			Name: "holdings_entries", Description: "List the register's entries, newest first. removed: also those taken out. before: an id, for older ones.",
			Schema: toolbox.Schema(symbolProperty + `,"removed":{"type":"boolean"},"before":{"type":"string"}`),
			Effect: tool.Read, Consent: tool.Auto, Plan: toolbox.Summary("List the entries of its holdings"), Run: module.WithHost(h, listEntries),
		},
		{
			Name: "holdings_add", Description: "Record what has happened; this places no order. buy, sell: symbol, quantity, price per unit, currency, any fee. " +
				"dividend: symbol, whole amount, currency, tax as fee. fee: amount, currency. split: symbol, ratio as new:old. Pence are GBX. " +
				"date as 2027-01-31. replaces: the id of an entry to correct. shared: in a direct chat, only if asked to.",
			Schema: toolbox.Schema(`"kind":{"type":"string","enum":["`+strings.Join(ledger.Kinds, `","`)+`"]},"date":{"type":"string"},`+symbolProperty+
				`,"quantity":`+number+`,"price":`+number+`,"amount":`+number+`,"fee":`+number+`,"currency":{"type":"string"},"ratio":{"type":"string"}`+
				`,"note":{"type":"string"},"replaces":{"type":"string"},"shared":{"type":"boolean"}`, "kind", "date"),
			Effect: tool.Write, Consent: tool.Auto, Plan: module.WithHost(h, planChange), Run: module.WithHost(h, makeChange),
		},
		{
			Name: "holdings_remove", Description: "Take a mistaken entry out of the register.",
			Schema: toolbox.Schema(`"id":{"type":"string"}`, "id"),
			Effect: tool.Write, Consent: tool.Auto, Plan: module.WithHost(h, planChange), Run: module.WithHost(h, makeChange),
		},
	}
}

// viewOf returns what a call may see.
func viewOf(q store.Querier, c module.Call) (view, error) {
	conversation, err := journal.ConversationOf(q, c.Run)
	return view{Agent: c.Agent, Person: conversation.Owner()}, err
}

type positionsArgs struct {
	NoPrices bool `json:"no_prices"`
}

func planPositions(_ context.Context, c module.Call, a positionsArgs) (tool.Plan, error) {
	client := clientFor(c.DB, c.Settings().Tables)
	if a.NoPrices || !client.IsSet() {
		return tool.Plan{Summary: "Read its holdings"}, nil
	}
	return tool.Plan{Summary: "Read its holdings, and ask " + client.Name() + " for their prices", Outward: true, Precondition: client.Address()}, nil
}

func showPositions(ctx context.Context, c module.Call, _ positionsArgs) (tool.Result, error) {
	v, err := viewOf(c.DB, c)
	if err != nil {
		return tool.Result{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, dataTimeout)
	defer cancel()
	client := clientFor(c.DB, c.Settings().Tables)
	price := lastKnown(c.DB, client.Config)
	if c.Precondition != "" { // the plan has said that it asks the provider
		if !client.IsSet() || client.Address() != c.Precondition {
			return tool.Result{}, errProviderChanged
		}
		price = current(ctx, client)
	}
	statements, used, err := v.statements(c.DB, price)
	if err != nil || len(statements) == 0 {
		return tool.Result{Text: "There are no holdings here. holdings_add records a purchase."}, err
	}
	lines := []string{"Cost is the moving average, with fees. Currencies and registers are never added together."}
	for _, s := range statements {
		lines = append(lines, "", "In "+s.Title()+":")
		lines = append(lines, s.Lines()...)
	}
	if len(used) == 0 {
		return tool.Result{Text: strings.Join(lines, "\n")}, nil
	}
	fetchedAt, asOf := oldest(used)
	return dataResult(client, fetchedAt, asOf, lines), nil
}

type entriesArgs struct {
	Symbol, Before string
	Removed        bool
}

func listEntries(_ context.Context, c module.Call, a entriesArgs) (result tool.Result, err error) {
	f := filter{Removed: a.Removed, Before: numberOf(a.Before)}
	if a.Before != "" && f.Before == 0 {
		return result, errors.New("before is the id of an entry, such as h12; leave it out to start with the newest")
	}
	if a.Symbol != "" {
		if f.Symbol, err = token.Symbol(a.Symbol); err != nil {
			return result, err
		}
	}
	v, err := viewOf(c.DB, c)
	if err != nil {
		return result, err
	}
	entries, err := v.newest(c.DB, f, entriesListed+1)
	var lines []string
	for _, e := range entries[:min(len(entries), entriesListed)] {
		lines = append(lines, e.line())
		result.Source = cmp.Or(result.Source, taint.Relayed("a note in the holdings", e.Source))
	}
	if len(entries) > entriesListed {
		lines = append(lines, "There are older entries. For those, call again with before: "+entries[entriesListed-1].ID)
	}
	result.Text = cmp.Or(strings.Join(lines, "\n"), "There are no such entries.")
	return result, err
}

// line returns an entry as a model is shown it.
func (e Entry) line() string {
	line := e.ID + ": " + e.String()
	if e.Person != "" {
		line += "; private"
	}
	if e.Replaces != "" {
		line += "; replaces " + e.Replaces
	}
	if e.RemovedBy != "" {
		line += "; REMOVED by " + e.RemovedBy
	}
	if e.Note != "" {
		line += "; note: " + e.Note
	}
	return line
}

// A numeral is a JSON string or number as it was written, so that it never becomes a float.
type numeral string

func (n *numeral) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, (*string)(n))
	}
	*n = numeral(data)
	return nil
}

// changeArgs are those of holdings_add, which has a Kind, or of holdings_remove, which has an ID.
type changeArgs struct {
	ID, Kind, Date, Symbol, Currency, Ratio, Note, Replaces string
	Quantity, Price, Amount, Fee                            numeral
	Shared                                                  bool
}

func changeOf(q store.Querier, c module.Call, a changeArgs) (change, error) {
	conversation, err := journal.ConversationOf(q, c.Run)
	if err != nil {
		return change{}, err
	}
	v := view{Agent: c.Agent, Person: conversation.Owner()}
	if a.Kind == "" {
		return v.removal(q, a.ID)
	}
	e := Entry{Register: Register{v.Agent, v.Person}, Note: c.Scrubber.Scrub(a.Note), Replaces: a.Replaces, Transaction: ledger.Transaction{
		Kind: a.Kind, Date: a.Date, Symbol: a.Symbol, Currency: a.Currency, Ratio: a.Ratio,
		Quantity: string(a.Quantity), Price: string(a.Price), Amount: string(a.Amount), Fee: string(a.Fee),
	}}
	if a.Shared {
		e.Person = ""
	}
	change, err := v.addition(q, e, c.Settings().ZoneOf(conversation.With.Person))
	switch {
	case err != nil || change.Person == e.Person:
		return change, err
	case a.Shared:
		return change, fmt.Errorf("%s is private, and so is its correction; to share it, remove it and add it anew", change.removed.ID)
	}
	return change, fmt.Errorf("%s is shared, and so is its correction; if others may read that, set shared", change.removed.ID)
}

func planChange(_ context.Context, c module.Call, a changeArgs) (tool.Plan, error) {
	change, err := changeOf(c.DB, c, a)
	if err != nil {
		return tool.Plan{}, err
	}
	plan := tool.Plan{Shown: strings.Fields("id kind date symbol quantity price amount fee currency ratio replaces shared")}
	where := "This changes only " + change.Title() + ". It places no order."
	switch old := change.removed; {
	case old == nil:
		plan.Summary, plan.Notes = "Record in holdings: "+change.added.String(), []string{where}
	case change.added == nil:
		plan.Summary, plan.Notes = fmt.Sprintf("Remove %s from holdings: %s", old.ID, old.Transaction), []string{where}
	default:
		plan.Summary = fmt.Sprintf("Correct %s in holdings to: %s", old.ID, change.added.Transaction)
		plan.Notes = []string{"It now says: " + old.String() + ".", where}
	}
	source, err := c.TaintNow(c.DB)
	if source != "" {
		plan.AlwaysApprove = "the run has read foreign text, and this changes the holdings"
	}
	return plan, err
}

// makeChange needs no precondition: an entry never changes, and the register is checked again.
func makeChange(ctx context.Context, c module.Call, a changeArgs) (result tool.Result, err error) {
	err = c.DB.Write(context.WithoutCancel(ctx), func(tx *store.Tx) error {
		change, err := changeOf(tx, c, a)
		if err != nil {
			return err
		}
		source, err := c.TaintNow(tx)
		if err != nil {
			return err
		}
		if change.added != nil {
			change.added.Source = cmp.Or(c.Taint, source)
		}
		result.Text, err = change.apply(tx, audit.Agent(c.Agent, "", c.Run))
		return err
	})
	return result, err
}
