package provider

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"countersign/store/text"
)

type twelveData struct{}

func (twelveData) sign(r *request, key string) { r.header.Set("Authorization", "apikey "+key) }

// refusalIn reads {code, message, status: "error"}, which comes with that code as its status, or with 200.
func (twelveData) refusalIn(_ int, body []byte) trouble {
	var e struct {
		Code            int
		Message, Status string
	}
	if json.Unmarshal(body, &e) != nil || e.Status != "error" {
		return ""
	}
	says := func(words string) bool { return strings.Contains(strings.ToLower(e.Message), words) }
	switch {
	case e.Code == http.StatusUnauthorized:
		return badKey
	case e.Code == http.StatusTooManyRequests && says("for the day"):
		return dayQuota
	case e.Code == http.StatusTooManyRequests:
		return minuteQuota
	case e.Code >= http.StatusInternalServerError:
		return serverFault
	case e.Code == http.StatusForbidden || says(" plan"): // a symbol outside the plan comes as 404
		return paidOnly
	case says("**symbol**"):
		return unknownSymbol
	case says("no data") || says("data not found"):
		return noFigures
	}
	return badRequest
}

type twelveListing struct {
	Name     string
	Currency string
	MIC      string `json:"mic_code"`
	Zone     string `json:"exchange_timezone"`
}

func (t twelveListing) of(symbol string) Listing {
	l := Listing{Currency: currencyIn(t.Currency), Calendar: calendarOf[t.MIC]}
	if zone, err := text.Zone(t.Zone); t.Zone != "" && err == nil {
		l.Zone = zone.String()
	}
	// A pair of currencies has neither, and its days are those of UTC.
	pair, _, _ := strings.Cut(symbol, ":")
	if _, quoted, isPair := strings.Cut(pair, "/"); isPair {
		l.Currency, l.Zone = cmp.Or(l.Currency, currencyIn(quoted)), cmp.Or(l.Zone, "UTC")
	}
	return l
}

type twelveBar struct {
	Datetime                       string
	Open, High, Low, Close, Volume Number
}

func (t twelveBar) bar() Bar { return Bar{dayIn(t.Datetime), t.Open, t.High, t.Low, t.Close, t.Volume} }

func (twelveData) quote(ctx context.Context, c Client, symbol string) (Quote, error) {
	var answer struct {
		twelveListing
		twelveBar
		PreviousClose Number `json:"previous_close"`
		IsOpen        bool   `json:"is_market_open"`
		// Its "timestamp" is no use, as that is when the day began.
		LastQuoteAt int64 `json:"last_quote_at"`
	}
	err := c.getJSON(ctx, newRequest("/quote", "symbol", symbol), &answer)
	q := Quote{Listing: answer.of(symbol), Bar: answer.bar(), PreviousClose: answer.PreviousClose, Final: !answer.IsOpen}
	if at := time.Unix(answer.LastQuoteAt, 0); answer.LastQuoteAt > 0 && time.Until(at) < time.Hour {
		q.AsOf = at.UTC()
	}
	return q, err
}

func (twelveData) history(ctx context.Context, c Client, symbol string, adjust bool) (History, error) {
	var answer struct {
		Meta   twelveListing
		Values []twelveBar
	}
	mode := map[bool]string{true: "splits", false: "none"}[adjust]
	r := newRequest("/time_series", "symbol", symbol, "interval", "1day", "outputsize", strconv.Itoa(MostDays), "adjust", mode)
	if err := c.getJSON(ctx, r, &answer); err != nil {
		return History{}, err
	}
	var bars []Bar
	for _, v := range answer.Values {
		bars = append(bars, v.bar())
	}
	return newHistory(answer.Meta.of(symbol), bars, adjust, time.Now())
}

func (twelveData) earnings(ctx context.Context, c Client, symbol string, _ bool) (reports []Report, err error) {
	var answer struct {
		Earnings []struct {
			Date, Time string
			Estimate   Number `json:"eps_estimate"`
			Actual     Number `json:"eps_actual"`
		}
	}
	if err := c.getJSON(ctx, newRequest("/earnings", "symbol", symbol, "outputsize", "20"), &answer); err != nil {
		return nil, err
	}
	if answer.Earnings == nil {
		return nil, malformed
	}
	for _, e := range answer.Earnings {
		reports = append(reports, Report{dayIn(e.Date), reportTime(e.Time), e.Estimate, e.Actual})
	}
	return reports, nil
}

func (twelveData) fundamentals(ctx context.Context, c Client, symbol string) (Fundamentals, error) {
	var answer struct {
		Meta       twelveListing
		Statistics fields
	}
	if err := c.getJSON(ctx, newRequest("/statistics", "symbol", symbol), &answer); err != nil {
		return Fundamentals{}, err
	}
	all := fields{}
	for _, group := range []fields{
		answer.Statistics.object("valuations_metrics"), answer.Statistics.object("financials"), answer.Statistics.object("financials").object("income_statement"),
		answer.Statistics.object("stock_statistics"), answer.Statistics.object("stock_price_summary"), answer.Statistics.object("dividends_and_splits"),
	} {
		maps.Copy(all, group)
	}
	f := Fundamentals{Currency: currencyIn(answer.Meta.Currency), LatestQuarter: dayIn(all.text("most_recent_quarter"))}
	f.Profile.Name = c.words(answer.Meta.Name)
	for _, name := range figureNames {
		f.add(name.ours, all.text(name.twelveData))
	}
	return f, nil
}

// Usage is a plan's quota as the provider states it. PerDay is 0 if there is none.
type Usage struct {
	PerMinute int `json:"plan_limit"`
	PerDay    int `json:"plan_daily_limit"`
	UsedToday int `json:"daily_usage"`
}

// Usage asks Twelve Data about the key. It needs no database, and the request is not counted here.
func (c Client) Usage(ctx context.Context) (u Usage, err error) {
	body, _, err := c.send(ctx, newRequest("/api_usage"))
	if err == nil && (json.Unmarshal(body, &u) != nil || u.PerMinute == 0) {
		err = malformed
	}
	return u, c.explain(err, "the key")
}
