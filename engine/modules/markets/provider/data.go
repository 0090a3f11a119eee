package provider

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"countersign/engine/modules/markets/token"
	"countersign/store/text"
	"countersign/taskboard/calendar"
)

// MostDays is the most trading days of a [History], which are about five years.
const MostDays = 1300

// An api speaks to one provider. Its symbols have been checked.
type api interface {
	quote(ctx context.Context, c Client, symbol string) (Quote, error)
	// history adjusts for splits if it is asked to and can.
	history(ctx context.Context, c Client, symbol string, adjust bool) (History, error)
	// earnings may return reports from the other side of today too.
	earnings(ctx context.Context, c Client, symbol string, past bool) ([]Report, error)
	fundamentals(ctx context.Context, c Client, symbol string) (Fundamentals, error)
	// sign adds the key to a request.
	sign(r *request, key string)
	// refusalIn returns the error that an answer holds, if any.
	refusalIn(status int, body []byte) trouble
}

// A Number is decimal text as the provider wrote it. It is empty if the provider gave none.
type Number string

var numberForm = text.Pattern(`^-?\d{1,30}(\.\d{1,30})?([eE][-+]?\d{1,2})?$`)

func numberIn(written string) Number {
	if !numberForm().MatchString(written) {
		return ""
	}
	if strings.ContainsAny(written, "eE") {
		return Number(Number(written).Decimal().String())
	}
	return Number(written)
}

// UnmarshalJSON takes a string or a number. Whatever else stands there, such as "None", means no number.
func (n *Number) UnmarshalJSON(data []byte) error {
	*n = numberIn(strings.Trim(string(data), `"`))
	return nil
}

// Decimal returns the number, or 0 for none.
func (n Number) Decimal() decimal.Decimal {
	d, _ := decimal.NewFromString(string(n))
	return d
}

// dayIn returns the date with which a provider's text starts, or "".
func dayIn(written string) string {
	day, _, _ := strings.Cut(written, " ")
	if _, err := time.Parse(time.DateOnly, day); err != nil {
		return ""
	}
	return day
}

// dateOf reads what [dayIn] has returned.
func dateOf(day string) calendar.Date {
	date, _ := calendar.ParseDate(day)
	return date
}

// currencyIn returns a provider's currency code, or "".
func currencyIn(written string) string {
	code, err := token.Currency(written)
	if err != nil || written == "None" {
		return ""
	}
	return code
}

// A Bar is one day's trading.
type Bar struct {
	Day    string `json:"d"`
	Open   Number `json:"o"`
	High   Number `json:"h"`
	Low    Number `json:"l"`
	Close  Number `json:"c"`
	Volume Number `json:"v,omitempty"`
}

// isUsable reports whether it has all its prices. The providers fill a gap with zeros.
func (b Bar) isUsable() bool {
	return !slices.ContainsFunc([]Number{b.Open, b.High, b.Low, b.Close}, func(n Number) bool { return n.Decimal().IsZero() })
}

// JumpIn returns the last day on which the price moved about as much as in a split of 3 for 2, or more.
func JumpIn(bars []Bar) string {
	for i := len(bars) - 1; i > 0; i-- {
		if ratio := bars[i].Close.Decimal().InexactFloat64() / bars[i-1].Close.Decimal().InexactFloat64(); max(ratio, 1/ratio) > 1.4 {
			return bars[i].Day
		}
	}
	return ""
}

// A Quote is the latest price.
type Quote struct {
	Listing
	// The Close of the Bar is the latest price, and is that day's close only if Final is set.
	Bar
	Final         bool
	PreviousClose Number
	// AsOf is zero if the provider does not say.
	AsOf time.Time
}

// A History is the days on which trading is over, oldest first.
type History struct {
	Listing
	Bars []Bar
	// Adjusted means adjusted for splits. No history is adjusted for dividends.
	Adjusted bool
	// Unfinished is the first day that was left out because its close was not final, if any. Later ones are left out too.
	Unfinished string
	// Unusable are the days that were left out because a price was missing.
	Unusable []string
}

// newHistory sorts a provider's bars, and leaves out those that are not final at the time.
func newHistory(l Listing, bars []Bar, adjusted bool, at time.Time) (History, error) {
	h := History{Listing: l, Adjusted: adjusted}
	slices.SortStableFunc(bars, func(a, b Bar) int { return cmp.Compare(a.Day, b.Day) })
	bars = slices.CompactFunc(bars, func(a, b Bar) bool { return a.Day == b.Day })
	if len(bars) == 0 || bars[0].Day == "" {
		return h, malformed
	}
	m := l.market()
	for _, b := range bars[max(0, len(bars)-MostDays):] {
		switch {
		case at.Before(m.finalAt(dateOf(b.Day))):
			h.Unfinished = cmp.Or(h.Unfinished, b.Day)
		case !b.isUsable():
			h.Unusable = append(h.Unusable, b.Day)
		default:
			h.Bars = append(h.Bars, b)
		}
	}
	return h, nil
}

// LastDay returns the day of the newest bar, or "".
func (h History) LastDay() string {
	if len(h.Bars) == 0 {
		return ""
	}
	return h.Bars[len(h.Bars)-1].Day
}

// A Report is a company's announcement of its earnings for a quarter.
type Report struct {
	Day string
	// Time is "before the open", "after the close" or "".
	Time string
	// These are earnings per share. Actual is empty until it has been reported.
	Estimate, Actual Number
}

func reportTime(written string) string {
	switch written {
	case "Pre Market", "pre-market":
		return "before the open"
	case "After Hours", "post-market":
		return "after the close"
	}
	return ""
}

// Fundamentals are a company's key figures.
type Fundamentals struct {
	// Currency is that of the listing, and LatestQuarter the day on which that ended. Either may be empty.
	Currency, LatestQuarter string
	Figures                 []Figure
	Profile                 Profile
}

// A Figure is one number about a company.
type Figure struct {
	Name  string
	Value Number
}

// A Profile is the provider's own words about a company, and so foreign text.
type Profile struct{ Name, Sector, Industry, Description string }

// figureNames gives each figure's name here, in Twelve Data's statistics and in Alpha Vantage's overview.
var figureNames = []struct{ ours, twelveData, alphaVantage string }{
	{"market_cap", "market_capitalization", "MarketCapitalization"},
	{"shares_outstanding", "shares_outstanding", "SharesOutstanding"},
	{"pe_trailing", "trailing_pe", "TrailingPE"},
	{"pe_forward", "forward_pe", "ForwardPE"},
	{"peg", "peg_ratio", "PEGRatio"},
	{"price_to_sales_ttm", "price_to_sales_ttm", "PriceToSalesRatioTTM"},
	{"price_to_book", "price_to_book_mrq", "PriceToBookRatio"},
	{"ev_to_ebitda", "enterprise_to_ebitda", "EVToEBITDA"},
	{"revenue_ttm", "revenue_ttm", "RevenueTTM"},
	{"gross_profit_ttm", "gross_profit_ttm", "GrossProfitTTM"},
	{"ebitda", "ebitda", "EBITDA"},
	{"eps_diluted_ttm", "diluted_eps_ttm", "DilutedEPSTTM"},
	{"profit_margin", "profit_margin", "ProfitMargin"},
	{"operating_margin", "operating_margin", "OperatingMarginTTM"},
	{"return_on_equity_ttm", "return_on_equity_ttm", "ReturnOnEquityTTM"},
	{"quarterly_revenue_growth_yoy", "quarterly_revenue_growth", "QuarterlyRevenueGrowthYOY"},
	{"quarterly_earnings_growth_yoy", "quarterly_earnings_growth_yoy", "QuarterlyEarningsGrowthYOY"},
	{"dividend_yield", "trailing_annual_dividend_yield", "DividendYield"},
	{"beta", "beta", "Beta"},
	{"high_52_weeks", "fifty_two_week_high", "52WeekHigh"},
	{"low_52_weeks", "fifty_two_week_low", "52WeekLow"},
}

func (f *Fundamentals) add(name, written string) {
	if value := numberIn(written); value != "" {
		f.Figures = append(f.Figures, Figure{name, value})
	}
}

// fields are those of a JSON object, with each number still as it was written.
type fields map[string]json.RawMessage

// object returns a field that is an object, or nil.
func (f fields) object(name string) (inner fields) {
	_ = json.Unmarshal(f[name], &inner) // anything else counts as missing
	return inner
}

// text returns a field that is a string or a number, or "".
func (f fields) text(name string) (written string) {
	if json.Unmarshal(f[name], &written) != nil {
		return string(numberIn(string(f[name])))
	}
	return written
}

const longestWords = 1500

// words makes a provider's free text fit to be stored.
func (c Client) words(written string) string {
	return text.Line(c.DB.Secrets.Scrub(written), longestWords)
}
