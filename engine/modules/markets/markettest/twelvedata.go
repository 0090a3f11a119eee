package markettest

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"countersign/engine/modules/markets/provider"
)

const (
	twelvePerMinute = 8
	twelvePerDay    = 800
)

func twelveError(code int, message string) object {
	return object{"code": code, "message": message, "status": "error"}
}

func (s *Server) twelveData(r *http.Request) object {
	query := r.URL.Query()
	if cmp.Or(query.Get("apikey"), strings.TrimPrefix(r.Header.Get("Authorization"), "apikey ")) != Key {
		return twelveError(http.StatusUnauthorized, "**apikey** parameter is incorrect or not specified.")
	}
	s.count(provider.TwelveData)
	thisMinute, today := s.since(provider.TwelveData, time.Now().Truncate(time.Minute)), s.since(provider.TwelveData, midnight())
	stock, known := s.stocks[query.Get("symbol")]
	switch path, free := r.URL.Path, !s.plan.Paid; {
	case free && today > twelvePerDay:
		return twelveError(http.StatusTooManyRequests, "You have run out of API credits for the day. Consider switching to a higher tier plan.")
	case free && thisMinute > twelvePerMinute:
		return twelveError(http.StatusTooManyRequests, "You have run out of API credits for the current minute. Consider switching to a higher tier plan.")
	case path == "/api_usage" && free:
		return object{"current_usage": thisMinute, "plan_limit": twelvePerMinute, "daily_usage": today, "plan_daily_limit": twelvePerDay}
	case path == "/api_usage":
		return object{"current_usage": thisMinute, "plan_limit": 610}
	case free && (path == "/earnings" || path == "/statistics"):
		return twelveError(http.StatusForbidden, path+" is available exclusively with pro or enterprise plans.")
	case !known:
		return twelveError(http.StatusNotFound, "**symbol** not found: "+query.Get("symbol"))
	case free && stock.PaidOnly:
		return twelveError(http.StatusNotFound, "**symbol** "+query.Get("symbol")+" is available starting with the Grow plan.")
	case path == "/earnings":
		return twelveEarnings(stock)
	case path == "/statistics":
		return twelveStatistics(stock)
	}
	bars := stock.bars(s.plan.Lag, query.Get("adjust") != "none")
	switch {
	case len(bars) == 0:
		return twelveError(http.StatusBadRequest, "No data is available on the specified dates.")
	case r.URL.Path == "/quote":
		return twelveQuote(stock, bars)
	case r.URL.Path != "/time_series" || query.Get("interval") != "1day":
		return twelveError(http.StatusBadRequest, "The request is not valid.")
	}
	size, _ := strconv.Atoi(query.Get("outputsize"))
	var values []object
	for _, b := range bars[:min(len(bars), cmp.Or(size, 30))] {
		values = append(values, twelveBar(b))
	}
	return object{"meta": twelveMeta(stock), "values": values, "status": "ok"}
}

func twelveMeta(stock Stock) object {
	return object{"name": stock.Name, "currency": stock.Currency, "mic_code": stock.MIC, "exchange_timezone": stock.Zone}
}

func twelveBar(b bar) object {
	return object{
		"datetime": b.day, "open": b.open.StringFixed(5), "high": b.high.StringFixed(5), "low": b.low.StringFixed(5), "close": b.close.StringFixed(5), "volume": "1000",
	}
}

func twelveQuote(stock Stock, bars []bar) object {
	quote := twelveBar(bars[0])
	maps.Copy(quote, twelveMeta(stock))
	delete(quote, "exchange_timezone")
	quote["is_market_open"], quote["last_quote_at"] = bars[0].isOpen, bars[0].at.Truncate(time.Minute).Unix()
	quote["previous_close"] = bars[min(1, len(bars)-1)].close.StringFixed(5)
	return quote
}

func isPast(day string) bool { return day < time.Now().UTC().Format(time.DateOnly) }

func twelveEarnings(stock Stock) object {
	reports := []object{}
	for _, day := range slices.Backward(slices.Sorted(maps.Keys(stock.Earnings))) {
		report := object{"date": day, "time": "After Hours", "eps_estimate": json.Number(stock.Earnings[day]), "eps_actual": nil}
		if isPast(day) {
			report["eps_actual"] = report["eps_estimate"]
		}
		reports = append(reports, report)
	}
	return object{"meta": twelveMeta(stock), "earnings": reports, "status": "ok"}
}

func twelveStatistics(stock Stock) object {
	return object{"meta": twelveMeta(stock), "statistics": object{
		"valuations_metrics": object{"market_capitalization": 2546807865344, "trailing_pe": 30.162493, "peg_ratio": nil},
		"financials":         object{"most_recent_quarter": "2026-09-30", "profit_margin": 0.25, "income_statement": object{"revenue_ttm": 347155005440}},
	}}
}
