package provider

import (
	"bytes"
	"cmp"
	"context"
	"encoding/csv"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"countersign/store/text"
)

type alphaVantage struct{}

func (alphaVantage) sign(r *request, key string) { r.query.Set("apikey", key) }

func alphaRequest(function string, pairs ...string) request {
	return newRequest("/query", append([]string{"function", function}, pairs...)...)
}

// refusalIn tells its errors apart by their words, as they all come with status 200 and no code. The order
// matters: the message about bursts also names the daily quota, and all of them advertise the premium plans.
func (alphaVantage) refusalIn(_ int, body []byte) trouble {
	var e struct {
		Error             string `json:"Error Message"`
		Information, Note string
	}
	if json.Unmarshal(body, &e) != nil {
		return spelledOutRefusal(body)
	}
	message := strings.ToLower(cmp.Or(e.Error, e.Information, e.Note))
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(words string) bool { return strings.Contains(message, words) })
	}
	switch {
	case message == "":
		return ""
	case says("apikey is invalid", "**demo**"):
		return badKey
	case says("invalid api call"):
		return unknownSymbol
	case says("per second", "per minute", "burst"):
		return minuteQuota
	case says("per day"):
		return dayQuota
	case says("premium"):
		return paidOnly
	}
	return badRequest
}

// spelledOutRefusal finds an error in a CSV answer, where it stands below the usual header, one letter
// to a column. Too little of it is left to say which quota is meant.
func spelledOutRefusal(body []byte) trouble {
	switch _, rows, _ := bytes.Cut(body, []byte("\n")); {
	case bytes.HasPrefix(rows, []byte("I,n,f,o")), bytes.HasPrefix(rows, []byte("N,o,t,e")):
		return minuteQuota
	case bytes.HasPrefix(rows, []byte("E,r,r,o")):
		return badRequest
	}
	return ""
}

// Its symbols for other countries have a suffix.
var americanSymbol = text.Pattern(`^([A-Z]{1,5}(-[A-Z]{1,2}){0,2}|[A-Z]{1,4}\.[AB])$`)

// listing says where a symbol is traded, as its prices come without a currency.
func (alphaVantage) listing(ctx context.Context, c Client, symbol string) (Listing, error) {
	if americanSymbol().MatchString(symbol) {
		return Listing{Currency: "USD", Calendar: "NYSE"}, nil
	}
	search := func() (Listing, error) {
		var answer struct{ BestMatches []fields }
		if err := c.getJSON(ctx, alphaRequest("SYMBOL_SEARCH", "keywords", symbol), &answer); err != nil {
			return Listing{}, err
		}
		if answer.BestMatches == nil {
			return Listing{}, malformed
		}
		_, suffix, _ := strings.Cut(symbol, ".")
		l := Listing{Calendar: map[string]string{"LON": "LSE", "DEX": "XETR"}[suffix]}
		for _, match := range answer.BestMatches {
			if strings.EqualFold(match.text("1. symbol"), symbol) {
				l.Currency = currencyIn(match.text("8. currency"))
			}
		}
		return l, nil
	}
	f, err := cached(ctx, c, "listing", symbol, search, lasting[Listing](keptFor))
	return f.Data, err
}

func (a alphaVantage) quote(ctx context.Context, c Client, symbol string) (Quote, error) {
	listing, err := a.listing(ctx, c, symbol)
	if err != nil {
		return Quote{}, err
	}
	var answer fields
	if err := c.getJSON(ctx, alphaRequest("GLOBAL_QUOTE", "symbol", symbol), &answer); err != nil {
		return Quote{}, err
	}
	q := answer.object("Global Quote")
	if q != nil && len(q) == 0 {
		return Quote{}, unknownSymbol
	}
	n := func(name string) Number { return numberIn(q.text(name)) }
	bar := Bar{dayIn(q.text("07. latest trading day")), n("02. open"), n("03. high"), n("04. low"), n("05. price"), n("06. volume")}
	return Quote{Listing: listing, Bar: bar, PreviousClose: n("08. previous close"), Final: true}, nil
}

func (a alphaVantage) history(ctx context.Context, c Client, symbol string, _ bool) (History, error) {
	listing, err := a.listing(ctx, c, symbol)
	if err != nil {
		return History{}, err
	}
	var answer struct {
		Days map[string]fields `json:"Time Series (Daily)"`
	}
	size := map[bool]string{true: "full", false: "compact"}[c.FullHistory]
	if err := c.getJSON(ctx, alphaRequest("TIME_SERIES_DAILY", "symbol", symbol, "outputsize", size), &answer); err != nil {
		return History{}, err
	}
	var bars []Bar
	for day, b := range answer.Days {
		n := func(name string) Number { return numberIn(b.text(name)) }
		bars = append(bars, Bar{dayIn(day), n("1. open"), n("2. high"), n("3. low"), n("4. close"), n("5. volume")})
	}
	return newHistory(listing, bars, false, time.Now())
}

func (a alphaVantage) earnings(ctx context.Context, c Client, symbol string, past bool) (reports []Report, err error) {
	if !past {
		return a.comingEarnings(ctx, c, symbol)
	}
	var answer struct {
		QuarterlyEarnings []struct {
			ReportedDate, ReportTime  string
			EstimatedEPS, ReportedEPS Number
		}
	}
	if err := c.getJSON(ctx, alphaRequest("EARNINGS", "symbol", symbol), &answer); err != nil {
		return nil, err
	}
	if len(answer.QuarterlyEarnings) == 0 {
		return nil, noFigures
	}
	for _, e := range answer.QuarterlyEarnings {
		reports = append(reports, Report{dayIn(e.ReportedDate), reportTime(e.ReportTime), e.EstimatedEPS, e.ReportedEPS})
	}
	return reports, nil
}

func (alphaVantage) comingEarnings(ctx context.Context, c Client, symbol string) (reports []Report, err error) {
	body, err := c.get(ctx, alphaRequest("EARNINGS_CALENDAR", "symbol", symbol, "horizon", "12month"))
	if err != nil {
		return nil, err
	}
	rows, err := csv.NewReader(bytes.NewReader(body)).ReadAll()
	if err != nil || len(rows) == 0 || !slices.Contains(rows[0], "reportDate") {
		return nil, malformed
	}
	for _, row := range rows[1:] {
		cell := func(name string) string {
			if i := slices.Index(rows[0], name); i >= 0 {
				return row[i]
			}
			return ""
		}
		r := Report{Day: dayIn(cell("reportDate")), Time: reportTime(cell("timeOfTheDay")), Estimate: numberIn(cell("estimate"))}
		if r.Day == "" {
			return nil, malformed
		}
		// A share class is written with a dot here, and with a dash elsewhere.
		if strings.ReplaceAll(cell("symbol"), "-", ".") == strings.ReplaceAll(symbol, "-", ".") {
			reports = append(reports, r)
		}
	}
	return reports, nil
}

func (alphaVantage) fundamentals(ctx context.Context, c Client, symbol string) (Fundamentals, error) {
	var answer fields
	if err := c.getJSON(ctx, alphaRequest("OVERVIEW", "symbol", symbol), &answer); err != nil {
		return Fundamentals{}, err
	}
	words := func(name string) string { return c.words(answer.text(name)) }
	f := Fundamentals{
		Currency: currencyIn(answer.text("Currency")), LatestQuarter: dayIn(answer.text("LatestQuarter")),
		Profile: Profile{words("Name"), words("Sector"), words("Industry"), words("Description")},
	}
	for _, name := range figureNames {
		f.add(name.ours, answer.text(name.alphaVantage))
	}
	return f, nil
}
