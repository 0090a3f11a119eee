package markets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"countersign/engine/internal/toolbox"
	"countersign/engine/module"
	"countersign/engine/modules/markets/provider"
	"countersign/engine/modules/markets/token"
	"countersign/engine/tool"
)

const (
	mostSymbols = 20
	// dataTimeout is for a whole call. It lets the most symbols wait for their turns at 8 requests a minute.
	dataTimeout = 3 * time.Minute

	symbolProperty = `"symbol":{"type":"string"}`
)

// dataArgs are the arguments of all the tools that ask the provider. Each tool's schema has some of them.
type dataArgs struct {
	Symbol  string
	Symbols []string
	// These choose the days of a history.
	From, To string
	Days     int
	indicatorArgs
	Past, Profile bool
}

// checked returns the arguments with their symbols in both fields, in capitals and each once.
func (a dataArgs) checked() (dataArgs, error) {
	typed := a.Symbols
	if typed == nil {
		typed = []string{a.Symbol}
	}
	a.Symbols = nil
	for _, each := range typed {
		symbol, err := token.Symbol(each)
		if err != nil {
			return a, err
		}
		if !slices.Contains(a.Symbols, symbol) {
			a.Symbols = append(a.Symbols, symbol)
		}
	}
	a.Symbol = a.Symbols[0] // the schema demands one
	return a, errors.Join(a.checkDays(), a.checkPeriods())
}

// A dataTool asks the provider about symbols.
type dataTool struct {
	name, description string
	// noun says on a card what is asked for.
	noun       string
	properties string
	required   []string
	run        func(context.Context, provider.Client, dataArgs) (tool.Result, error)
}

func dataTools(h *module.Host, c Config) (tools []tool.Tool) {
	for _, t := range []dataTool{
		{
			name: "market_quote", noun: "quotes", run: quotes, required: []string{"symbols"},
			description: "Latest prices. Symbols are written like " + c.SymbolExamples() + ".",
			properties:  fmt.Sprintf(`"symbols":{"type":"array","items":{"type":"string"},"minItems":1,"maxItems":%d}`, mostSymbols),
		},
		{
			name: "market_history", noun: "daily prices", run: history, required: []string{"symbol"},
			description: "Daily prices of finished trading days: the last 30, or those chosen. Dates as 2027-01-31.",
			properties:  symbolProperty + "," + daysProperties,
		},
		{
			name: "market_indicator", noun: "daily prices", run: indicate, required: []string{"symbol", "indicator"},
			description: "Compute an indicator from daily prices, for the last 5 days or those chosen. " +
				"period: 20, or 14 for rsi and atr. macd takes fast 12, slow 26, signal 9; bollinger also deviations 2.",
			properties: symbolProperty + "," + indicatorProperties + "," + daysProperties,
		},
		{
			name: "market_earnings", noun: "earnings dates", run: earnings, required: []string{"symbol"},
			description: "A company's coming earnings dates. past: those reported instead, with their figures.",
			properties:  symbolProperty + `,"past":{"type":"boolean"}`,
		},
		{
			name: "market_fundamentals", noun: "fundamentals", run: fundamentals, required: []string{"symbol"},
			description: "A company's key figures. profile: also its name and description, which are outside text.",
			properties:  symbolProperty + `,"profile":{"type":"boolean"}`,
		},
	} {
		tools = append(tools, tool.Tool{
			Name: t.name, Description: t.description, Schema: toolbox.Schema(t.properties, t.required...),
			// By naming the provider, the operator has trusted it with symbols, and nobody else learns of them.
			Effect: tool.Outward, Consent: tool.Auto, ReadOnly: true,
			Plan: module.WithHost(h, t.plan), Run: module.WithHost(h, t.call),
		})
	}
	return tools
}

// prepare checks a call against the present settings.
func prepare(c module.Call, a dataArgs) (provider.Client, dataArgs, error) {
	client := clientFor(c.DB, c.Settings().Tables)
	if !client.IsSet() {
		return client, a, errNoProvider
	}
	a, err := a.checked()
	return client, a, err
}

func (t dataTool) plan(_ context.Context, c module.Call, a dataArgs) (tool.Plan, error) {
	client, a, err := prepare(c, a)
	return tool.Plan{
		Summary: fmt.Sprintf("Ask %s for the %s of %s", client.Name(), t.noun, strings.Join(a.Symbols, ", ")), Shown: []string{"symbol", "symbols"},
		// Prices are public, like a search's results. As private material they would make every later search need a card.
		Precondition: client.Address(), Searches: true,
	}, err
}

func (t dataTool) call(ctx context.Context, c module.Call, a dataArgs) (tool.Result, error) {
	client, a, err := prepare(c, a)
	if err != nil {
		return tool.Result{}, err
	}
	if client.Address() != c.Precondition {
		return tool.Result{}, errProviderChanged
	}
	ctx, cancel := context.WithTimeout(ctx, dataTimeout)
	defer cancel()
	return t.run(ctx, client, a)
}

var errProviderChanged = errors.New("the provider of market data has changed since the call was made; make it again")

func dataResult(c provider.Client, fetchedAt, asOf time.Time, lines []string) tool.Result {
	freshness := tool.Freshness{Source: c.Name(), FetchedAt: fetchedAt, AsOf: asOf}
	return tool.Result{Text: freshness.Lines() + "\n" + strings.Join(lines, "\n"), Freshness: freshness}
}

type quote = provider.Fetched[provider.Quote]

// oldest returns the times that hold for all the quotes. If one's own time is unknown, so is theirs.
func oldest(all []quote) (fetchedAt, asOf time.Time) {
	for i, q := range all {
		if i == 0 || q.At.Before(fetchedAt) {
			fetchedAt = q.At
		}
		if i == 0 || q.Data.AsOf.Before(asOf) {
			asOf = q.Data.AsOf
		}
	}
	return fetchedAt, asOf
}

func quotes(ctx context.Context, c provider.Client, a dataArgs) (tool.Result, error) {
	var found []quote
	var lines []string
	for _, symbol := range a.Symbols {
		q, err := c.Quote(ctx, symbol)
		if err != nil {
			lines = append(lines, symbol+": no quote. "+err.Error())
			continue
		}
		found, lines = append(found, q), append(lines, symbol+": "+describeQuote(q.Data))
	}
	if len(found) == 0 {
		return tool.Result{}, errors.New(strings.Join(lines, "\n"))
	}
	fetchedAt, asOf := oldest(found)
	return dataResult(c, fetchedAt, asOf, lines), nil
}

func describeQuote(q provider.Quote) string {
	words := fmt.Sprintf("%s %s, %s", q.Close, currencyOr(q.Currency), whenQuoted(q))
	if before := q.PreviousClose.Decimal(); before.IsPositive() {
		percent := q.Close.Decimal().Sub(before).Shift(2).DivRound(before, 2)
		sign := map[bool]string{true: "+"}[percent.IsPositive()]
		words += fmt.Sprintf("; %s%s%% from the previous close of %s", sign, percent.StringFixed(2), q.PreviousClose)
	}
	for _, f := range []provider.Figure{{Name: "open", Value: q.Open}, {Name: "high", Value: q.High}, {Name: "low", Value: q.Low}, {Name: "volume", Value: q.Volume}} {
		if f.Value != "" {
			words += fmt.Sprintf("; %s %s", f.Name, f.Value)
		}
	}
	return words
}

// whenQuoted says what kind of price a quote is.
func whenQuoted(q provider.Quote) string {
	switch {
	case q.Final:
		return "close of " + q.Day
	case q.AsOf.IsZero():
		return "latest price on " + q.Day + ", not a final close"
	}
	return "latest price at " + q.AsOf.UTC().Format("2006-01-02 15:04 UTC") + ", not a final close"
}

func currencyOr(code string) string {
	switch code {
	case "":
		return "(currency unknown)"
	case "GBX":
		return "GBX (pence)"
	}
	return code
}

func earnings(ctx context.Context, c provider.Client, a dataArgs) (tool.Result, error) {
	f, err := c.Earnings(ctx, a.Symbol, a.Past)
	if err != nil {
		return tool.Result{}, err
	}
	kind := map[bool]string{true: "past", false: "coming"}[a.Past]
	lines := []string{fmt.Sprintf("The %s earnings reports of %s, with earnings per share:", kind, a.Symbol)}
	for _, r := range f.Data {
		line := strings.TrimSpace(r.Day+" "+r.Time) + ": estimate " + string(cmp.Or(r.Estimate, "unknown"))
		if a.Past {
			line += ", actual " + string(cmp.Or(r.Actual, "unknown"))
		}
		lines = append(lines, line)
	}
	if len(f.Data) == 0 {
		lines = []string{fmt.Sprintf("%s lists no %s earnings report for %s. That does not show that there is none, or that it knows the symbol.", c.Name(), kind, a.Symbol)}
	}
	return dataResult(c, f.At, time.Time{}, lines), nil
}

func fundamentals(ctx context.Context, c provider.Client, a dataArgs) (tool.Result, error) {
	f, err := c.Fundamentals(ctx, a.Symbol)
	if err != nil {
		return tool.Result{}, err
	}
	lines := []string{
		fmt.Sprintf("%s is listed in %s. Its accounts may be in another currency. Margins, growth and yields are fractions: 0.25 is 25%%.", a.Symbol, currencyOr(f.Data.Currency)),
		"latest_quarter: " + cmp.Or(f.Data.LatestQuarter, "unknown"),
	}
	for _, figure := range f.Data.Figures {
		lines = append(lines, figure.Name+": "+string(figure.Value))
	}
	// The ratios mix today's price with the last quarter's accounts, so no one time holds for them.
	result := dataResult(c, f.At, time.Time{}, lines)
	if p := f.Data.Profile; a.Profile {
		// It is not an address, so that no entry of trusted_hosts can match it.
		result.Source = "a company profile from " + c.Name()
		for _, field := range [][2]string{{"name", p.Name}, {"sector", p.Sector}, {"industry", p.Industry}, {"description", p.Description}} {
			if field[1] != "" {
				result.Text += "\n" + field[0] + ": " + field[1]
			}
		}
	}
	return result, nil
}
