package approvals

import (
	"cmp"
	"strings"
	"time"

	"countersign/channel/markup"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
)

// A Grant lets one agent make calls of one tool, within one scope, without a card.
type Grant struct {
	ID        string    `json:"id"`
	Agent     string    `json:"agent"`
	Tool      string    `json:"tool"`
	Scope     string    `json:"scope"`
	GrantedBy string    `json:"granted_by"`
	CreatedAt time.Time `json:"created_at"`
	// EndsAt, if set, is when it ends. Task, if set, is the only task whose work it covers, and it ends with that.
	EndsAt time.Time `json:"ends_at,omitzero"`
	Task   string    `json:"task,omitempty"`
	// OnlyCall, if set, describes the one call that it covers, CallsLeft more times.
	OnlyCall  string `json:"only_call,omitempty"`
	CallsLeft int    `json:"calls_left,omitempty"`
	// call is the identity of that call.
	call string
	// Private means that it comes from a call in a direct chat, which Scope and OnlyCall may quote.
	Private bool `json:"-"`
	// channel and account identify the chat account that gave it, if it was given in chat.
	channel, account string
}

const (
	// operator stands in GrantedBy for a decision that names no person.
	operator     = "operator"
	grantColumns = `id, agent, tool, scope, granted_by, created_at, channel, account, private, ends_at, task, summary, calls_left, call`
	// notExpired takes the time as ?1. A row outlives its grant while the service is stopped.
	notExpired = `(ends_at = 0 OR ends_at > ?1)`
)

func (g *Grant) fields() []any {
	return []any{
		&g.ID, &g.Agent, &g.Tool, &g.Scope, &g.GrantedBy, &g.CreatedAt, &g.channel, &g.account, &g.Private,
		&g.EndsAt, &g.Task, &g.OnlyCall, &g.CallsLeft, &g.call,
	}
}

// Covers says in words which calls the grant allows.
func (g Grant) Covers() string {
	if g.call != "" {
		return "the identical " + g.Tool + " call by " + Action{Agent: g.Agent}.callerName() + " (" + markup.Visible(g.OnlyCall) + ")"
	}
	covers := "every " + g.Tool + " call by " + Action{Agent: g.Agent}.callerName()
	if g.Scope != "" {
		covers += " for " + markup.Visible(g.Scope)
	}
	return covers
}

// Grants returns every grant in force, oldest first.
func Grants(q store.Querier) ([]Grant, error) {
	return store.All(q, (*Grant).fields, `SELECT `+grantColumns+` FROM grants WHERE `+notExpired+` ORDER BY number`, time.Now())
}

// findGrant returns a grant in force with the agent, tool, scope and call of like, for its task or for any.
func findGrant(q store.Querier, like Grant) (Grant, bool, error) {
	grants, err := store.All(q, (*Grant).fields, `SELECT `+grantColumns+` FROM grants WHERE `+notExpired+`
		AND agent = ?2 AND tool = ?3 AND scope = ?4 AND call = ?5 AND task IN ('', ?6) ORDER BY number`,
		time.Now(), like.Agent, like.Tool, like.Scope, like.call, like.Task)
	if err != nil {
		return Grant{}, false, err
	}
	for _, g := range grants {
		if valid, err := g.isValid(q); err != nil || valid {
			return g, valid, err
		}
	}
	return Grant{}, false, nil
}

// AfterRevoking ends a sentence that starts with what a revoked grant covered.
func (g Grant) AfterRevoking(q store.Querier) (string, error) {
	other, found, err := store.Maybe(q, store.Column[string], `SELECT id FROM grants WHERE `+notExpired+` AND agent = ?2 AND tool = ?3 AND scope = ?4
		AND (call IN ('', ?5) OR ?5 = '') AND (task IN ('', ?6) OR ?6 = '')`, time.Now(), g.Agent, g.Tool, g.Scope, g.call, g.Task)
	if found {
		return ". Grant " + other + " still allows some or all of that.", err
	}
	return " needs approval again.", err
}

func grant(tx *store.Tx, d Decision, account string, p Proposal) (string, error) {
	g, detail := p.grant(), audit.Detail{"agent": p.Agent, "tool": p.Tool, "scope": p.Scope, "proposal": p.ID}
	if d.Term.Task {
		g.Task, detail["task"] = p.Task, p.Task
	} else if d.Term.Duration > 0 {
		g.EndsAt = tx.Now.Add(d.Term.Duration)
		detail["ends_at"] = g.EndsAt.UTC().Format(time.RFC3339)
		tx.Wake(Topic)
	}
	if d.Term != (Term{}) && p.OffersIdentical() {
		g.call, g.OnlyCall, g.CallsLeft = p.identity(), text.Line(p.Summary, longestLine), mostIdenticalCalls
		detail["digest"], detail["calls"] = p.Digest, g.CallsLeft
	}
	// Only a lasting grant can conflict, and only with its like.
	id, err := store.Value[string](tx, `INSERT INTO grants (agent, tool, scope, granted_by, created_at, channel, account, private,
		ends_at, task, summary, calls_left, call) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
		ON CONFLICT DO UPDATE SET granted_by = excluded.granted_by, channel = excluded.channel, account = excluded.account RETURNING 'g' || number`,
		p.Agent, p.Tool, p.Scope, cmp.Or(d.Person, operator), tx.Now, d.Actor.Channel, account, p.Facts.Owner != "",
		g.EndsAt, g.Task, g.OnlyCall, g.CallsLeft, g.call)
	if err != nil {
		return "", err
	}
	return id, audit.Append(tx, d.Actor, "grant.created", id, detail)
}

// Revoke ends a grant and returns it.
func Revoke(tx *store.Tx, by audit.Actor, id string) (Grant, error) {
	g, found, err := store.Maybe(tx, (*Grant).fields, `DELETE FROM grants WHERE id = ? RETURNING `+grantColumns,
		"g"+strings.TrimPrefix(strings.ToLower(id), "g"))
	if err != nil {
		return g, err
	}
	if !found {
		return g, refusal.Errorf("there is no grant %q; the list of grants shows the ids", text.Line(id, 40))
	}
	return g, audit.Append(tx, by, "grant.revoked", g.ID, audit.Detail{"agent": g.Agent, "tool": g.Tool, "scope": g.Scope})
}
