package results

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/store/text"
)

// An Outcome is how a claim was resolved. It is empty while the claim is open.
type Outcome string

// The outcomes.
const (
	True  Outcome = "true"
	False Outcome = "false"
	// Void means that nobody could tell. Such a claim is counted, but not scored.
	Void Outcome = "void"
)

// Verdict completes a sentence that starts with the claim.
func (o Outcome) Verdict() string {
	return map[Outcome]string{True: "came true", False: "did not come true", Void: "is void"}[o]
}

// A Claim is a prediction that an agent has committed to.
type Claim struct {
	ID        string `json:"id"`
	Agent     string `json:"agent"`
	Run       string `json:"run"`
	Subject   string `json:"subject"`
	Statement string `json:"statement"`
	// Confidence is the probability that the agent gave the statement.
	Confidence float64    `json:"confidence"`
	Price      *PriceRule `json:"price,omitempty"`
	MadeAt     time.Time  `json:"made_at"`
	DueAt      time.Time  `json:"due_at"`
	// Owner and Source are as in [Result].
	Owner  string `json:"person,omitempty"`
	Source string `json:"source"`

	Outcome Outcome `json:"outcome"`
	// Evidence says what or who has decided it.
	Evidence   string    `json:"evidence"`
	ResolvedAt time.Time `json:"resolved_at,omitzero"`
	// Question is the task whose answer it waits for, and Trouble why its price is missing.
	Question string `json:"question,omitempty"`
	Trouble  string `json:"trouble,omitempty"`

	Number    int64 `json:"-"`
	requester string
	reportTo  relay.Address
}

// A PriceRule says which closing price makes a claim true. One that equals the threshold makes it false.
type PriceRule struct {
	Symbol string `json:"symbol"`
	// Side is "above" or "below".
	Side      string          `json:"side"`
	Threshold decimal.Decimal `json:"threshold"`
	// Day is given as 2006-01-02.
	Day string `json:"day"`
}

func (r PriceRule) String() string {
	return fmt.Sprintf("%s closes %s %s on %s", r.Symbol, r.Side, r.Threshold, r.Day)
}

func (r PriceRule) outcomeAt(price decimal.Decimal) Outcome {
	if r.Side == "above" && price.GreaterThan(r.Threshold) || r.Side == "below" && price.LessThan(r.Threshold) {
		return True
	}
	return False
}

const selectClaims = `SELECT 'c' || number, agent, run, subject, statement, confidence, price, made_at, due_at, owner, source,
	outcome, evidence, resolved_at, question, trouble, number, requester, report_to FROM claims `

func (c *Claim) fields() []any {
	return []any{
		&c.ID, &c.Agent, &c.Run, &c.Subject, &c.Statement, &c.Confidence, store.JSON(&c.Price), &c.MadeAt, &c.DueAt, &c.Owner, &c.Source,
		&c.Outcome, &c.Evidence, &c.ResolvedAt, &c.Question, &c.Trouble, &c.Number, &c.requester, store.JSON(&c.reportTo),
	}
}

func getClaim(q store.Querier, id string) (Claim, error) {
	number, _ := strconv.ParseInt(strings.TrimPrefix(strings.ToLower(id), "c"), 10, 64) // no claim has the number 0
	c, found, err := store.Maybe(q, (*Claim).fields, selectClaims+`WHERE number = ?`, number)
	if err == nil && !found {
		err = refusal.Errorf("there is no claim %q; `countersign results claims list --all` shows the ids", text.Line(id, 40))
	}
	return c, err
}

// openClaims returns those that are due soonest first.
func (v view) openClaims(q store.Querier, limit int) ([]Claim, error) {
	return store.All(q, (*Claim).fields, selectClaims+`INDEXED BY claims_open WHERE `+visible+`AND outcome = '' ORDER BY due_at, number LIMIT ?4`, v.args(limit)...)
}

// resolvedClaims returns those that were resolved last first.
func (v view) resolvedClaims(q store.Querier, limit int) ([]Claim, error) {
	return store.All(q, (*Claim).fields, selectClaims+`WHERE `+visible+`AND outcome != '' ORDER BY resolved_at DESC, number DESC LIMIT ?4`, v.args(limit)...)
}

// claims returns those whose number is below before, newest first.
func (v view) claims(q store.Querier, before int64, limit int) ([]Claim, error) {
	return store.All(q, (*Claim).fields, selectClaims+`WHERE `+visible+`AND number < ?4 ORDER BY number DESC LIMIT ?5`, v.args(before, limit)...)
}

// Says words the claim. A price rule always stands beside the statement, as it is the rule that is scored.
func (c Claim) Says() string {
	says := c.Subject + ": " + c.Statement
	if c.Price != nil {
		says += " (scored by: " + c.Price.String() + ")"
	}
	return says
}

// Chance writes the confidence in per cent.
func (c Claim) Chance() string { return strconv.FormatFloat(100*c.Confidence, 'g', 4, 64) + "%" }

// Standing says in a word or two where the claim stands.
func (c Claim) Standing() string {
	switch {
	case c.Outcome == Void:
		return "void"
	case c.Outcome != "" && isHit(c.Confidence, c.Outcome):
		return "hit"
	case c.Outcome != "":
		return "miss"
	case c.Question != "":
		return "asked in " + c.Question
	case c.Trouble != "":
		return "waits for its price"
	}
	return "open"
}

// Status is [Claim.Standing] with the outcome, as a hit may be a claim that was thought unlikely and did not come true.
func (c Claim) Status() string {
	if c.Outcome == True || c.Outcome == False {
		return c.Outcome.Verdict() + " (" + c.Standing() + ")"
	}
	return c.Standing()
}

// Brief is [Claim.Says] for a line that may be cut short, where a price rule stands in for the statement.
func (c Claim) Brief() string {
	if c.Price != nil {
		return c.Price.String()
	}
	return c.Says()
}
