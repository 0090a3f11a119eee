package results

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"countersign/engine/internal/handoff"
	"countersign/engine/internal/taint"
	"countersign/engine/module"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
	"countersign/taskboard"
	"countersign/taskboard/schedule"
)

const (
	// These are in characters.
	longestSubject   = 100
	longestStatement = 500

	// A shorter horizon would make a claim a way to write to people at once.
	shortestHorizon = time.Hour
	longestHorizon  = 5 * 366 * 24 * time.Hour
	mostClaimsRun   = 25
	mostOpenClaims  = 1000
	// claimsListed of each sort fit in one result.
	claimsListed = 20
)

type claimArgs struct {
	Subject, Statement, Horizon, Symbol string
	Confidence                          float64
	// They stay text, so that no float rounds them.
	Above, Below json.RawMessage
}

func newClaim(c handoff.Caller, args claimArgs, now time.Time) (claim Claim, err error) {
	claim = Claim{
		Agent: c.Record.Agent, Run: c.Record.ID, Confidence: args.Confidence, MadeAt: now,
		Owner: c.Conversation.Owner(), Source: sourceOf(c), requester: c.Task.Requester, reportTo: c.Task.ReportTo,
	}
	if claim.Subject, err = oneLine(c, "subject", args.Subject, longestSubject); err != nil {
		return claim, err
	}
	if claim.Statement, err = oneLine(c, "statement", args.Statement, longestStatement); err != nil {
		return claim, err
	}
	if args.Confidence < 0 || args.Confidence > 1 {
		return claim, errors.New("confidence is a probability from 0 to 1; for 70%, give 0.7")
	}
	zone := c.Settings().Zone
	at, err := schedule.ParseMoment(args.Horizon, now.In(zone))
	if err != nil {
		return claim, fmt.Errorf("the horizon %q is no date or time; write it like %s, 12h or 30d", text.Line(args.Horizon, 60), now.AddDate(0, 1, 0).Format(time.DateOnly))
	}
	// A price's day is the exchange's. With an offset, the day that was written may be another in our zone.
	day := time.Date(at.Year(), at.Month(), at.Day(), 0, 0, 0, 0, time.UTC)
	if written, err := time.Parse("2006-1-2", datePattern().FindString(args.Horizon)); err == nil {
		day = written
	}
	if claim.Price, err = priceRule(c.Host, args, day.Format(time.DateOnly), now); err != nil {
		return claim, err
	}
	switch claim.DueAt = at; {
	case claim.Price != nil: // by midnight UTC, every exchange has closed the day
		claim.DueAt = day.AddDate(0, 0, 1)
	case !strings.Contains(args.Horizon, ":") && strings.Contains(args.Horizon, "-"): // a date means all of that day
		claim.DueAt = text.Clock(0).On(at, 1)
	}
	if ahead := claim.DueAt.Sub(now); ahead < shortestHorizon-time.Minute || ahead > longestHorizon {
		return claim, fmt.Errorf("the horizon must be from an hour to five years ahead, and it is now %s", text.Time(now, zone))
	}
	return claim, nil
}

var (
	datePattern   = text.Pattern(`\d{4}-\d\d?-\d\d?`)
	symbolPattern = text.Pattern(`^[A-Z0-9^][A-Z0-9.:/=^-]{0,23}$`)
	pricePattern  = text.Pattern(`^\d{1,12}(\.\d{1,10})?$`)
)

// priceRule returns nil for a claim that a person decides.
func priceRule(h *module.Host, args claimArgs, day string, now time.Time) (*PriceRule, error) {
	above, below := strings.Trim(string(args.Above), `" `), strings.Trim(string(args.Below), `" `)
	rule := &PriceRule{Symbol: strings.ToUpper(strings.TrimSpace(args.Symbol)), Side: "above", Day: day}
	if above == "" {
		rule.Side = "below"
	}
	switch threshold := above + below; {
	case rule.Symbol == "" && threshold == "":
		return nil, nil
	case pricerOf(h) == nil:
		return nil, errors.New("no source of prices is set up; leave symbol, above and below out so that a person decides, or have the operator add [market_data]")
	case rule.Symbol == "" || (above == "") == (below == ""):
		return nil, errors.New("a claim on a price needs symbol, and exactly one of above and below")
	case !symbolPattern().MatchString(rule.Symbol):
		return nil, fmt.Errorf("%q is not a symbol; write it like AAPL", text.Line(args.Symbol, 40))
	case !pricePattern().MatchString(threshold):
		return nil, fmt.Errorf("%s is not a price; write it like 1234.5, without a currency", rule.Side)
	case day <= now.UTC().Format(time.DateOnly):
		return nil, fmt.Errorf("the close of %s may be known already; a claim on a price needs a horizon of %s or later", day, now.UTC().AddDate(0, 0, 1).Format(time.DateOnly))
	}
	var err error
	rule.Threshold, err = decimal.NewFromString(above + below)
	return rule, err
}

// pricerOf returns nil if there is no source of prices.
func pricerOf(h *module.Host) module.Pricer {
	if all := module.Each[module.Pricer](h.Modules); len(all) > 0 && all[0].HasPrices(h.Settings().Tables) {
		return all[0]
	}
	return nil
}

func planClaim(c handoff.Caller, args claimArgs) (tool.Plan, error) {
	claim, err := newClaim(c, args, time.Now())
	return tool.Plan{Summary: "Commit to a claim on " + claim.Subject}, err
}

func addClaim(tx *store.Tx, c handoff.Caller, args claimArgs) (string, error) {
	claim, err := newClaim(c, args, tx.Now)
	if err != nil {
		return "", err
	}
	if err := checkRoom(tx, claim); err != nil {
		return "", err
	}
	claim.ID, err = store.Value[string](tx, `INSERT INTO claims (agent, run, requester, owner, report_to, source, made_at, subject, statement, confidence, price, due_at, check_at)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?12, ?12) RETURNING 'c' || number`, claim.Agent, claim.Run, claim.requester, claim.Owner, store.JSON(claim.reportTo),
		claim.Source, claim.MadeAt, claim.Subject, claim.Statement, claim.Confidence, store.JSON(claim.Price), claim.DueAt)
	if err != nil {
		return "", err
	}
	tx.Wake(taskboard.SchedulerTopic)
	how := "A person will be asked about it on " + text.Time(claim.DueAt, c.Settings().Zone)
	if claim.Price != nil {
		how = "It is true if " + claim.Price.String()
	}
	// The audit's chain of hashes is what shows that a claim is as it was made.
	detail := audit.Detail{"says": claim.Says(), "confidence": claim.Confidence, "due": claim.DueAt.UTC(), "task": c.Task.ID}
	return "Claim " + claim.ID + " stands. " + how + ".", audit.Append(tx, c.Actor(), "claim.made", claim.ID, detail)
}

// checkRoom refuses a claim past the limits, and one that is open already, which would count twice or revise the first.
func checkRoom(q store.Querier, claim Claim) error {
	open, err := view{agent: claim.Agent, operator: true}.openClaims(q, mostOpenClaims)
	if err != nil {
		return err
	}
	ofRun := 0
	for _, earlier := range open {
		if (earlier.Owner == "" || earlier.Owner == claim.Owner) && sameClaim(earlier, claim) {
			return fmt.Errorf("you have claimed that already, as %s, and a claim cannot be changed or made twice", earlier.ID)
		}
		if earlier.Run == claim.Run {
			ofRun++
		}
	}
	if ofRun >= mostClaimsRun || len(open) >= mostOpenClaims {
		return fmt.Errorf("a run can make %d claims, and an agent can have %d open; make no more for now", mostClaimsRun, mostOpenClaims)
	}
	return nil
}

func sameClaim(a, b Claim) bool {
	if a.Price != nil && b.Price != nil {
		return a.Price.String() == b.Price.String()
	}
	// "30d" moves on between two calls.
	return text.Fold(a.Says()) == text.Fold(b.Says()) && a.DueAt.Sub(b.DueAt).Abs() < shortestHorizon
}

func listClaims(c handoff.Caller, _ struct{}) (result tool.Result, err error) {
	v := view{agent: c.Record.Agent, owner: c.Conversation.Owner()}
	score, err := v.scorecard(c.Q)
	if err != nil {
		return result, err
	}
	open, err := v.openClaims(c.Q, claimsListed)
	if err != nil {
		return result, err
	}
	resolved, err := v.resolvedClaims(c.Q, claimsListed)
	lines := score.Lines()
	for _, bin := range score.Calibration {
		lines = append(lines, bin.String())
	}
	if score.Open > len(open) || score.Resolved+score.Void > len(resolved) {
		lines = append(lines, fmt.Sprintf("Only the next %d that are due, and the last %[1]d that were resolved, are listed.", claimsListed))
	}
	for _, claim := range append(open, resolved...) {
		lines = append(lines, fmt.Sprintf("%s, %s, due %s, %s: %s", claim.ID, claim.Chance(), text.Time(claim.DueAt, c.Settings().Zone), claim.Status(), claim.Says()))
		result.Source = cmp.Or(result.Source, taint.Relayed("a claim", claim.Source))
	}
	result.Text = strings.Join(lines, "\n")
	return result, err
}
