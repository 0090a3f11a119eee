package results

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"countersign/channel"
	"countersign/channel/markup"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/engine/control"
	"countersign/engine/module"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
)

const (
	priceTimeout = time.Minute
	// A price that is missing is tried for this long, and then a person is asked. The waits grow with the
	// time since the claim was due, which spares the provider's quota.
	triedFor     = 3 * 24 * time.Hour
	shortestWait = 15 * time.Minute
	longestWait  = 12 * time.Hour
)

var resolver = audit.System("claims")

// resolveNext moves on one claim that is due or whose question has ended, and returns when to go on.
// One that cannot be handled is put off, so that it does not hold up the rest.
func (w *worker) resolveNext(ctx context.Context) (time.Time, error) {
	now := time.Now()
	id, found, err := store.Maybe(w.DB, store.Column[string], `SELECT number FROM claims INDEXED BY claims_asked
		WHERE question != '' AND check_at = 0 AND NOT EXISTS (SELECT 1 FROM tasks WHERE id = claims.question AND finished_at = 0)
		UNION ALL SELECT number FROM claims INDEXED BY claims_due WHERE check_at > 0 AND check_at <= ? LIMIT 1`, now)
	if err != nil {
		return time.Time{}, err
	}
	if !found {
		return store.Value[time.Time](w.DB, `SELECT min(check_at) FROM claims WHERE check_at > 0`)
	}
	if err = w.advance(ctx, id); err == nil || ctx.Err() != nil {
		return now, err
	}
	slog.Error("a claim could not be moved on, and will be tried again", "claim", "c"+id, "error", err)
	return now, w.DB.Write(ctx, func(tx *store.Tx) error {
		return tx.Exec(`UPDATE claims SET check_at = ? WHERE number = ? AND outcome = ''`, tx.Now.Add(shortestWait), id)
	})
}

func (w *worker) advance(ctx context.Context, id string) error {
	claim, err := getClaim(w.DB, id)
	switch {
	case err != nil:
		return err
	case claim.Question != "":
		return w.change(ctx, claim, w.takeAnswer)
	case claim.Price == nil:
		return w.change(ctx, claim, func(tx *store.Tx, c Claim) error { return w.ask(tx, c, "") })
	}
	return w.resolveByPrice(ctx, claim)
}

// change applies a step to the claim as it is by now, unless a person has resolved it meanwhile.
func (w *worker) change(ctx context.Context, claim Claim, step func(*store.Tx, Claim) error) error {
	return w.DB.Write(ctx, func(tx *store.Tx) error {
		claim, err := getClaim(tx, claim.ID)
		if err != nil || claim.Outcome != "" {
			return err
		}
		return step(tx, claim)
	})
}

func (w *worker) resolveByPrice(ctx context.Context, claim Claim) error {
	price, missing := w.closingPrice(ctx, *claim.Price)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return w.change(ctx, claim, func(tx *store.Tx, c Claim) error {
		if missing != nil {
			return w.retryOrAsk(tx, c, missing)
		}
		outcome := c.Price.outcomeAt(price.Value)
		evidence := fmt.Sprintf("%s closed at %s on %s, says %s", c.Price.Symbol, strings.TrimSpace(price.Value.String()+" "+price.Currency), price.Day, price.Source)
		if price.Day <= c.MadeAt.UTC().Format(time.DateOnly) {
			outcome, evidence = Void, c.Price.Symbol+" had no trading day after the claim was made, up to "+c.Price.Day
		}
		if outcome != Void && price.JumpedOn >= c.MadeAt.UTC().Format(time.DateOnly) {
			return w.ask(tx, c, fmt.Sprintf("%s. Its price jumped on %s, which may be a split.", evidence, price.JumpedOn))
		}
		if err := resolve(tx, resolver, c, outcome, evidence); err != nil {
			return err
		}
		c.Outcome, c.Evidence = outcome, evidence
		return w.announce(tx, c)
	})
}

func (w *worker) closingPrice(ctx context.Context, rule PriceRule) (module.Price, error) {
	pricer := pricerOf(w.Host)
	if pricer == nil {
		return module.Price{}, errors.New("countersign.toml has no [market_data]")
	}
	ctx, cancel := context.WithTimeout(ctx, priceTimeout)
	defer cancel()
	return pricer.ClosingPrice(ctx, w.Host, rule.Symbol, rule.Day)
}

func (w *worker) retryOrAsk(tx *store.Tx, c Claim, missing error) error {
	trouble, late := text.Line(tx.Scrub(missing.Error()), 300), tx.Now.Sub(c.DueAt)
	// After a downtime, the first failure is not yet the last.
	if errors.Is(missing, module.ErrNoPrice) || late >= triedFor && c.Trouble != "" {
		return w.ask(tx, c, "Its price could not be had: "+text.Sentence(trouble))
	}
	return tx.Exec(`UPDATE claims SET trouble = ?, check_at = ? WHERE number = ?`, trouble, tx.Now.Add(min(max(late, shortestWait), longestWait)), c.Number)
}

func resolve(tx *store.Tx, by audit.Actor, c Claim, outcome Outcome, evidence string) error {
	err := tx.Exec(`UPDATE claims SET outcome = ?, evidence = ?, resolved_at = ?, check_at = 0, question = '', trouble = '' WHERE number = ?`,
		outcome, tx.Scrub(evidence), tx.Now, c.Number)
	if err != nil {
		return err
	}
	detail := audit.Detail{"agent": c.Agent, "outcome": outcome, "evidence": evidence}
	if c.Outcome != "" {
		detail["was"] = c.Outcome
	}
	return audit.Append(tx, by, "claim.resolved", c.ID, detail)
}

// readers returns who answers for a claim and where it is reported. Once its person has gone, a private claim has no readers.
func (w *worker) readers(q store.Querier, c Claim) (person string, at relay.Address, exist bool, err error) {
	requester, _, err := people.ByName(q, c.requester)
	if err != nil {
		return "", at, false, err
	}
	at = c.reportTo
	reader, listed, err := people.ByName(q, at.Person)
	if at.Place.Direct {
		return requester.Name, at, listed && reader.Accounts[at.Channel] == at.Place.Chat, err
	}
	if !listed { // that leaves the room, or else the operators
		at.Person = ""
	}
	return requester.Name, at, true, err
}

// announce posts an outcome in which no person had a hand.
func (w *worker) announce(tx *store.Tx, c Claim) error {
	_, at, exist, err := w.readers(tx, c)
	if err != nil || !exist {
		return err
	}
	return w.Outbox.Post(tx, at, relay.Outgoing{Kind: relay.Answer, Provenance: relay.From(c.Source), Text: channel.Text{
		relay.Lines(
			relay.Line(relay.Strong("Claim "+c.ID+" "+c.Outcome.Verdict()), " · ", c.Agent, " gave it ", c.Chance()),
			relay.Line(markup.Visible(c.Evidence), "."),
		),
		{Kind: channel.QuoteBlock, Spans: []channel.Span{{Text: markup.Visible(c.Says())}}},
	}})
}

// resolveByHand lets an approver decide a claim that is due, or correct its outcome.
func resolveByHand(h *module.Host, tx *store.Tx, by control.Actor, id, answer string) (Claim, error) {
	if err := by.MustBeApprover("resolve a claim"); err != nil {
		return Claim{}, err
	}
	c, err := getClaim(tx, id)
	outcome := outcomeOf(answer)
	switch {
	case err != nil:
		return c, err
	case outcome == "":
		return c, refusal.Errorf("%q is not an outcome; give true, false or void", text.Line(answer, 40))
	case c.DueAt.After(tx.Now):
		return c, refusal.Errorf("claim %s cannot be resolved before it is due, on %s", c.ID, text.Time(c.DueAt, h.Settings().Zone))
	}
	if err := resolve(tx, by.Audit, c, outcome, "Decided by "+by.Name()); err != nil {
		return c, err
	}
	c.Outcome = outcome
	if open, err := taskboard.IsOpen(tx, c.Question); err != nil || !open {
		return c, err
	}
	return c, h.Workflow.EndTask(tx, by.Audit, c.Question, taskboard.Canceled, by.Name()+" has resolved the claim")
}
