package markettest

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"countersign/engine/modules/markets/provider"
)

const (
	alphaPerDay  = 25
	alphaCompact = 100
	alphaHeader  = "symbol,name,reportDate,fiscalDateEnding,estimate,currency,timeOfTheDay\r\n"
)

// alphaVantage returns an object, or the text of a CSV file.
func (s *Server) alphaVantage(query url.Values) any {
	function, symbol := query.Get("function"), query.Get("symbol")
	if refusal := s.alphaRefusal(query); refusal != nil {
		for name := range refusal {
			if function == "EARNINGS_CALENDAR" { // the start of the message, one letter to a column
				return alphaHeader + strings.Join(strings.Split(name[:7], ""), ",") + "\r\n"
			}
		}
		return refusal
	}
	stock, known := s.stocks[cmp.Or(symbol, query.Get("keywords"))]
	switch {
	case function == "EARNINGS_CALENDAR":
		return alphaCalendar(symbol, stock)
	case function == "SYMBOL_SEARCH" && known:
		return object{"bestMatches": []object{{"1. symbol": query.Get("keywords"), "2. name": stock.Name, "8. currency": stock.Currency}}}
	case function == "SYMBOL_SEARCH":
		return object{"bestMatches": []object{}}
	case function == "GLOBAL_QUOTE":
		return object{"Global Quote": s.alphaQuote(symbol)}
	case function == "TIME_SERIES_DAILY" && known:
		return s.alphaSeries(stock, query.Get("outputsize") == "full")
	case function == "EARNINGS" && known:
		return alphaEarnings(stock)
	case function == "OVERVIEW" && known:
		return object{
			"Name": stock.Name, "Description": stock.Name + " makes things.", "Currency": stock.Currency, "LatestQuarter": "2026-09-30",
			"MarketCapitalization": "2546807865344", "TrailingPE": "30.162493", "PEGRatio": "None", "ProfitMargin": "0.25", "RevenueTTM": "347155005440",
		}
	case function == "EARNINGS" || function == "OVERVIEW":
		return object{}
	}
	return object{"Error Message": "Invalid API call. Please retry or visit the documentation for " + function + "."}
}

func (s *Server) alphaRefusal(query url.Values) object {
	switch {
	case query.Get("apikey") != Key:
		return object{"Error Message": "the parameter apikey is invalid or missing."}
	case s.plan.Paid:
		return nil
	case s.since(provider.AlphaVantage, time.Now().Add(-time.Second)) > 0:
		return object{"Information": "Please spread out your free API requests (1 request per second). A premium plan lifts the rate limit (25 requests per day)."}
	case s.since(provider.AlphaVantage, midnight()) >= alphaPerDay:
		return object{"Information": "We have detected your API key as " + Key + " and our standard API rate limit is 25 requests per day. See the premium plans."}
	case query.Get("outputsize") == "full":
		return object{"Information": "The outputsize=full parameter value is a premium feature."}
	}
	s.count(provider.AlphaVantage)
	return nil
}

// alphaBars has only the days that have ended, unless the plan is paid.
func (s *Server) alphaBars(stock Stock) []bar {
	if s.plan.Paid {
		return stock.bars(s.plan.Lag, false)
	}
	return stock.bars(max(s.plan.Lag, time.Minute), false)
}

func (s *Server) alphaQuote(symbol string) object {
	stock, known := s.stocks[symbol]
	if !known {
		return object{}
	}
	bars := s.alphaBars(stock)
	if len(bars) == 0 {
		return object{}
	}
	b := bars[0]
	return object{
		"01. symbol": symbol, "02. open": b.open.StringFixed(4), "03. high": b.high.StringFixed(4), "04. low": b.low.StringFixed(4), "05. price": b.close.StringFixed(4),
		"06. volume": "1000", "07. latest trading day": b.day, "08. previous close": bars[min(1, len(bars)-1)].close.StringFixed(4),
	}
}

func (s *Server) alphaSeries(stock Stock, full bool) object {
	days := object{}
	for i, b := range s.alphaBars(stock) {
		if full || i < alphaCompact {
			days[b.day] = object{
				"1. open": b.open.StringFixed(4), "2. high": b.high.StringFixed(4), "3. low": b.low.StringFixed(4), "4. close": b.close.StringFixed(4), "5. volume": "1000",
			}
		}
	}
	// It names this zone for every exchange.
	return object{"Meta Data": object{"1. Information": "Daily Prices", "5. Time Zone": "US/Eastern"}, "Time Series (Daily)": days}
}

func alphaCalendar(symbol string, stock Stock) string {
	csv := alphaHeader
	for _, day := range slices.Sorted(maps.Keys(stock.Earnings)) {
		if !isPast(day) {
			csv += fmt.Sprintf("%s,%q,%s,%[3]s,%s,%s,post-market\r\n", symbol, stock.Name, day, stock.Earnings[day], stock.Currency)
		}
	}
	return csv
}

func alphaEarnings(stock Stock) object {
	var reports []object
	for _, day := range slices.Backward(slices.Sorted(maps.Keys(stock.Earnings))) {
		if isPast(day) {
			reports = append(reports, object{"reportedDate": day, "reportTime": "post-market", "reportedEPS": stock.Earnings[day], "estimatedEPS": stock.Earnings[day]})
		}
	}
	return object{"quarterlyEarnings": reports}
}
